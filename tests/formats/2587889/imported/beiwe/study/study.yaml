format: 1
name: study
timezone: UTC
profile: []
items:
  pa:
    range:
    - 1.0
    - 5.0
streams: {}
