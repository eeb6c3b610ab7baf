# The model reads the diary and investigates with the eight tools.
condition: auto_multi
sensing: true
diary: true
agentic: true
