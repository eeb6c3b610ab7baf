# struct_multi, handed the results of every tool on every stream and metric, in its one call.
condition: everything
sensing: true
diary: true
agentic: false
evidence: everything
