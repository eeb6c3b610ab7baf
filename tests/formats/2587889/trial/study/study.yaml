format: 1
name: trial
synthetic: true
timezone: UTC
items:
  er_desire:
    range:
    - 0.0
    - 10.0
  available:
    binary: true
streams:
  steps:
    shape: samples
    values:
    - steps
    total: true
