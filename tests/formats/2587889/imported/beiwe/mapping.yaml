timezone: UTC
items:
  pa: {column: q1, range: [1, 5]}
