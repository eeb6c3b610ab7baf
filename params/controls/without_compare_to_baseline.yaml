# auto_multi without one tool.
condition: without_compare_to_baseline
sensing: true
diary: true
agentic: true
without_tools: compare_to_baseline
