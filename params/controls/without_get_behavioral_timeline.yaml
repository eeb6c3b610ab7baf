# auto_multi without one tool.
condition: without_get_behavioral_timeline
sensing: true
diary: true
agentic: true
without_tools: get_behavioral_timeline
