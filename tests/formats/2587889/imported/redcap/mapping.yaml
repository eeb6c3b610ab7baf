timezone: UTC
preset: redcap
time: mood_timestamp
times_are_in: UTC
items:
  pa: {range: [1, 5]}
