# One call, with today's summary and 10 peers matched by behaviour.
condition: struct_sense
sensing: true
diary: false
agentic: false
