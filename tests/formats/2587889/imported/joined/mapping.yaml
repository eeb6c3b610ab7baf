timezone: UTC
participant: id
time: time
time_means: opened
diary: diary
items:
  pa: {range: [1, 5]}
  na: {range: [1, 5]}
