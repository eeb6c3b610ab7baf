# auto_sense without the sensing. What is left is the clock and the person's earlier answers.
condition: no_sensing
sensing: false
diary: false
agentic: true
