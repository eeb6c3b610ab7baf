# The model investigates with the eight tools, and sees no diary.
condition: auto_sense
sensing: true
diary: false
agentic: true
