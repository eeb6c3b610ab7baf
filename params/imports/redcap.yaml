# REDCap's CSV of raw values, exported with its survey timestamps. In your mapping, write `preset: redcap` and add:
#   time: FORM_timestamp
#   takes: how long a survey takes at most, such as 5min, since REDCap records only when it was submitted
#   times_are_in: the server's zone
#   dictionary: the data dictionary, so that fields marked as identifiers are refused
participant: (first)
time_means: submitted
times_are_in: ask
missing: ["[not completed]"]
