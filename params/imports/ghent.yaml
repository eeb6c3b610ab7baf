# The Ghent study: every prompt that was sent to 244 pupils, opened or missed. docs/data.md gives its source.
name: ghent
population: Flemish secondary-school pupils of about 13, prompted five times a day for two weeks
timezone: Europe/Brussels
profile: [AGE]
groups: [Sex]  # 1 is male, and 2 female.
focus: [responsive, pa_state, na_state]
files: [primaryGhent.csv]
participant: ID
wall_clock: true  # The times look like Unix times, and are local.
sent: timeStampSent
time: timeStampStart
answered_at: timeStampStop
responsive_within: 10min
# day, weekend and pass are filled only if a prompt was answered, so they must never be mapped.
items:
  pa:
    columns: [Emow_happy, Emow_relaxed, Emow_energetic]
    range: [1, 7]
    description: positive affect, the sum of how happy, relaxed and energetic they feel
  na:
    columns: [Emow_angry, Emow_annoyed, Emow_anxious, Emow_sad, Emow_stressed, Emow_uncertain]
    range: [1, 7]
    description: negative affect, the sum of how angry, annoyed, anxious, sad, stressed and uncertain they feel
  cheer_up:
    column: Emotionregulation_selfcompassion2
    range: [1, 7]
    description: how much they have tried to cheer themselves up since the last survey (1 is not at all)
  talked:
    column: Emotionregulation_socialsupport
    range: [1, 7]
    description: how much they have talked with someone about a bad feeling since the last survey (1 is not at all)
