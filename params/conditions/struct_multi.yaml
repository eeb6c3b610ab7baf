# One call, with the diary, today's summary and 10 peers matched by text (by behaviour if that finds none).
condition: struct_multi
sensing: true
diary: true
agentic: false
