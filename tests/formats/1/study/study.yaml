format: 1
name: demo
population: adult cancer survivors
synthetic: true
profile:
- age
- gender
- employed
- cancer_type
- years_since_diagnosis
- phq8
- gad7
items:
  pa:
    range:
    - 0.0
    - 30.0
  na:
    range:
    - 0.0
    - 30.0
  er_desire:
    range:
    - 0.0
    - 10.0
  happy:
    range:
    - 0.0
    - 10.0
  cheerful:
    range:
    - 0.0
    - 10.0
  pleased:
    range:
    - 0.0
    - 10.0
  sad:
    range:
    - 0.0
    - 10.0
  afraid:
    range:
    - 0.0
    - 10.0
  miserable:
    range:
    - 0.0
    - 10.0
  worried:
    range:
    - 0.0
    - 10.0
  grateful:
    range:
    - 0.0
    - 10.0
  lonely:
    range:
    - 0.0
    - 10.0
  interaction_quality:
    range:
    - 0.0
    - 10.0
  pain:
    range:
    - 0.0
    - 10.0
  future_outlook:
    range:
    - 0.0
    - 10.0
  available:
    binary: true
