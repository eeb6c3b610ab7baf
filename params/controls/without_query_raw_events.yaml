# auto_multi without one tool.
condition: without_query_raw_events
sensing: true
diary: true
agentic: true
without_tools: query_raw_events
