# After `pulse import ghent SOURCE data/ghent`. Everyone is evaluated, across subjects.
study: data/ghent
folds: 5
min_surveys: 1
search: full
# It has no diaries or sensing. A moment to act is one at which the prompt is opened in time.
precision: 0.6
