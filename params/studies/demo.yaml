# A small synthetic cohort, with a small search and no embeddings, so that it is quick and downloads nothing.
study: demo
search: quick
embeddings: null
