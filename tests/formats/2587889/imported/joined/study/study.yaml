format: 1
name: study
timezone: UTC
profile: []
items:
  pa:
    range:
    - 1.0
    - 5.0
  na:
    range:
    - 1.0
    - 5.0
streams: {}
