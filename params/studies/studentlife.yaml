# After `pulse import studentlife SOURCE data/studentlife`. Everyone is evaluated, across subjects.
study: data/studentlife
folds: 5
min_surveys: 1
search: full
embeddings: Xenova/all-MiniLM-L6-v2
controls: [everything, no_history, no_peers, no_sensing, silent_day]
# It does not ask about desire for support or availability, so above-usual stress stands in for a moment to act.
opportunity: na_state
precision: 0.7  # Half of all moments are such ones.
