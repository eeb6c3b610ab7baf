# auto_sense, as if the person had not answered for a day.
condition: silent_day
sensing: true
diary: false
agentic: true
answers_delay: 24h
