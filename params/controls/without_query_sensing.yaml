# auto_multi without one tool.
condition: without_query_sensing
sensing: true
diary: true
agentic: true
without_tools: query_sensing
