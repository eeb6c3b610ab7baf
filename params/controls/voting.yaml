# struct_multi, asked as often as auto_multi replied on the same survey. Run auto_multi first.
condition: voting
sensing: true
diary: true
agentic: false
votes: agent
