# auto_multi without one tool.
condition: without_get_receptivity_history
sensing: true
diary: true
agentic: true
without_tools: get_receptivity_history
