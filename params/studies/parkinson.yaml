# After `pulse import parkinson SOURCE data/parkinson`. Everyone is evaluated, across subjects.
study: data/parkinson
folds: 5
min_surveys: 1
search: full
# It does not ask about desire for support, so above-usual distress stands in for a moment to act.
opportunity: na_state
