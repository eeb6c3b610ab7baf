# auto_multi without its notes.
condition: no_memory
sensing: true
diary: true
agentic: true
memory: false
