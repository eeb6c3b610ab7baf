# After `pulse import studentlife SOURCE data/studentlife`. Everyone is evaluated, across subjects.
study: data/studentlife
folds: 5
min_surveys: 1
