# auto_multi without one tool.
condition: without_get_daily_summary
sensing: true
diary: true
agentic: true
without_tools: get_daily_summary
