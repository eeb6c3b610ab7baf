# auto_multi at a fraction of the cost, and not one of the paper's five. Its first message already holds the person's
# earlier answers, their situation now and today's summary, and it is told to use a tool only if that could change its answer.
condition: auto_briefed
sensing: true
diary: true
agentic: true
opening: briefing
