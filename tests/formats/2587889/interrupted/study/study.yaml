format: 1
name: interrupted
synthetic: true
timezone: UTC
items:
  er_desire:
    range:
    - 0.0
    - 10.0
  available:
    binary: true
