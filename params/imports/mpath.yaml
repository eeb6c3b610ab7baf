# m-Path's data file. In your mapping, write `preset: mpath` and add:
#   keep: {questionListName: [the lists of your momentary surveys]}
#   responsive_within: 10min, to keep the missed prompts too
participant: connectionId
time: timeStampStart
time_means: opened
ends_if_there: timeStampStop
offset_s: timeZoneOffset
json_text: true
decimal_mark: "."  # between its semicolons too, where 1,3 is two choices
with_responsive_within:
  sent: timeStampSent
  reminder_of: originalTimeStampSent
