"""The notebook parameters, and what they mean for one study."""
