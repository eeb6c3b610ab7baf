# One call, with the diary and 10 peers matched by text. No sensing.
condition: callm
sensing: false
diary: true
agentic: false
