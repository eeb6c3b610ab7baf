# Qualtrics' CSV or TSV, with its two or three header records. In your mapping, write `preset: qualtrics` and add:
#   participant: the column that has your ids (ResponseId names a response, and not a person)
#   times_are_in: the account's zone, if the header does not name it
time: StartDate
time_means: opened
ends_if_there: [EndDate, RecordedDate]
times_are_in: ask
missing: [-99]
drop_if_there:
  Status: [1, 2, 8, 9, 12, 17, Survey Preview, Survey Test, Spam, Preview Spam, Imported Spam, Offline Survey Preview]
