# auto_sense at the surveys that a synthetic cohort skipped, with the memory that it had then. Run auto_sense first.
condition: skipped
sensing: true
diary: false
agentic: true
moments: skipped
