# auto_multi without the person's earlier answers, in tools or in feedback.
condition: no_history
sensing: true
diary: true
agentic: true
own_history: none
