# auto_multi without one tool.
condition: without_compare_to_baseline
sensing: true
diary: true
agentic: true
tools:
  - get_daily_summary
  - get_behavioral_timeline
  - query_sensing
  - query_raw_events
  - get_receptivity_history
  - find_similar_days
  - find_peer_cases
