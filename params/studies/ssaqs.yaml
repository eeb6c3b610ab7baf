# After `pulse import ssaqs SOURCE data/ssaqs`. Everyone is evaluated, across subjects.
study: data/ssaqs
folds: 5
min_surveys: 1
search: full
controls: [everything, no_history, no_peers, no_sensing, silent_day]
# It does not ask about desire for support, so above-usual stress stands in for a moment to act.
opportunity: stress_state
precision: 0.6
