# SSAQS: an evening survey and a Fitbit, from 35 students. docs/data.md gives its source.
# Its files keep four different clocks. These settings were worked out from the data.
name: ssaqs
population: university students in Mexico, who answer one survey each evening
timezone: America/Mexico_City
feedback: [stress_state]
participant_from: folder
tables:
  - files: daily_questions.csv
    preset: mpath
    items:
      stress: {range: [0, 100], score: true, description: how stressed they feel}
      anxiety: {range: [0, 100], score: true, description: how anxious they feel}
  - files: steps.csv
    stream: steps
    description: from a Fitbit, which records no minute without steps
    time: timestamp
    values: {steps: steps}
    total: true
    covers: 1min
  - files: hrv.csv
    stream: hrv
    description: heart-rate variability during sleep
    time: timestamp
    values: {rmssd_ms: rmssd}
    covers: 5min
  - files: sleep.csv
    stream: night
    description: Fitbit's summary of the sleep that ended that day
    wall_clock: true  # Its times end in Z, and are local.
    date: timestamp
    known_at: timestamp  # waking
    same_date: first  # On 26 dates a second sleep follows, mostly a nap.
    values: {sleep_score: overall_score, deep_sleep_minutes: deep_sleep_in_minutes}
  - files: stress.csv
    stream: fitbit_stress
    description: Fitbit's stress management score, where higher means fewer bodily signs of stress
    date: DATE
    known_at: UPDATED_AT
    times_are_in: UTC
    values: {score: STRESS_SCORE}
    drop: {CALCULATION_FAILED: [true]}  # Those rows hold 0.
