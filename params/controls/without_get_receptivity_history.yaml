# auto_multi without one tool.
condition: without_get_receptivity_history
sensing: true
diary: true
agentic: true
tools:
  - get_daily_summary
  - get_behavioral_timeline
  - query_sensing
  - query_raw_events
  - compare_to_baseline
  - find_similar_days
  - find_peer_cases
