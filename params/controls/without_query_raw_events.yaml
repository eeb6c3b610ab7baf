# auto_multi without one tool.
condition: without_query_raw_events
sensing: true
diary: true
agentic: true
tools:
  - get_daily_summary
  - get_behavioral_timeline
  - query_sensing
  - compare_to_baseline
  - get_receptivity_history
  - find_similar_days
  - find_peer_cases
