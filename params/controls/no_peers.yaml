# auto_multi without peer cases or base rates.
condition: no_peers
sensing: true
diary: true
agentic: true
peers: false
