# After `pulse import semeval SOURCE data/semeval`. Everyone is evaluated, across subjects.
study: data/semeval
folds: 5
min_surveys: 1
search: full
embeddings: Xenova/all-MiniLM-L6-v2
