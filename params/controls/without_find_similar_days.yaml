# auto_multi without one tool.
condition: without_find_similar_days
sensing: true
diary: true
agentic: true
without_tools: find_similar_days
