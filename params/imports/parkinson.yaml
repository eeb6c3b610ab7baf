# The Maastricht study of 20 people with Parkinson's disease. docs/data.md gives its source.
name: parkinson
population: adults with Parkinson's disease, beeped seven times a day for two weeks
timezone: Europe/Amsterdam
focus: [pa_state, na_state, disturbed_state]
feedback: [disturbed_state]
files: [EMA_data.csv]
participant: ID
time: beep_time_start
time_means: opened
answered_at: beep_time_end
same_survey_within: 0min
# The mor_ and eve_ columns are copied onto every beep of their day, so they would show the future.
items:
  pa:
    columns: [mood_well, mood_cheerf, mood_relax]
    range: [1, 7]
    description: positive affect, the sum of how well, cheerful and relaxed they feel
  na:
    columns: [mood_down, mood_fright, mood_tense]
    range: [1, 7]
    description: negative affect, the sum of how down, frightened and tense they feel
  disturbed: {column: beep_disturb, range: [1, 7], above: 1, description: how much this beep disturbs them (1 is not at all)}
  place:
    column: loc_where
    context: true
    description: where they are
    categories: [home, family, friends, work, public, travelling, elsewhere]
    labels: {10: home, 20: family, 25: friends, 30: work, 55: public, 70: travelling, 90: elsewhere}
  company:
    column: soc_who
    context: true
    description: who they are with
    categories: [nobody, partner, family, friends, colleagues, strangers]
    labels: {0: nobody, 10: partner, 27: family, 30: friends, 40: colleagues, 50: strangers}
