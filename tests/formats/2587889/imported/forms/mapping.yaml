timezone: UTC
participant: id
time: time
time_means: submitted
tables:
  - files: mood.csv
    items:
      pa: {range: [1, 5]}
  - files: stress.csv
    items:
      na: {range: [1, 5]}
