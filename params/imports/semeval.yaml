# SemEval-2026 Task 2: diary entries with the writer's own ratings. `pulse import semeval` is `table` with this file.
name: semeval
population: adults who describe how they feel, in a short essay or a list of words
timezone: UTC  # The release names no zone. UTC keeps its clock times as written.
feedback: [pa_state]
files: [train_subtask1.csv, test_labels_subtask1.csv]
participant: user_id
time: timestamp
time_means: opened
diary: text
items:
  pa: {column: valence, range: [-2, 2], description: "valence, how pleasant they feel (0 is neutral). One pick on a grid gives this and arousal"}
  arousal: {range: [0, 2], score: true, description: "arousal, how energised they feel, whether pleasantly or not (0 low, 1 medium, 2 high)"}
