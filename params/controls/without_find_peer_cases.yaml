# auto_multi without one tool.
condition: without_find_peer_cases
sensing: true
diary: true
agentic: true
without_tools: find_peer_cases
