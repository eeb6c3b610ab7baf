# m-Path's data file. In your mapping, write `preset: mpath` and add:
#   keep: {questionListName: [the lists of your momentary surveys]}
participant: connectionId
time: timeStampStart
time_means: opened
offset_s: timeZoneOffset
json_text: true
