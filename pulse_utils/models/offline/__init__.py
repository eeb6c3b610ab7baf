"""The `offline` model. It is no language model: it adds up the same typed findings, with weights fitted on peers."""
