# A synthetic cohort of the paper's size, of whom 50 are evaluated.
study: paper_size
n_evaluated: 50
search: full
embeddings: Xenova/all-MiniLM-L6-v2
controls: all
