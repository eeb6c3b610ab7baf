# The words that pages, tables and figures use for code names. The CSV files keep the code names.

# Each system's name, and what it does. A name must read well after "the".
systems:
  struct_sense: [one-call model without diary, "answers in one call, from a summary of the day and similar cases of other people"]
  struct_multi: [one-call model with diary, "answers in one call, from the diary entry, a summary of the day and similar cases of other people"]
  auto_sense: [agent without diary, "chooses its own tool calls, and can look up the person's earlier answers"]
  auto_multi: [agent with diary, "reads the diary entry, chooses its own tool calls, and can look up the person's earlier answers"]
  callm: [one-call model on diary alone, "answers in one call, from the diary entry and similar entries of other people"]
  auto_briefed: [briefed agent, "is the agent with diary, handed at the start what it usually looks up"]
  skipped: [agent at skipped surveys, "is the agent without diary, at the surveys that simulated people skipped"]

  everything: [one-call model given everything, "answers in one call, and is handed what every tool returns"]
  no_history: [agent without earlier answers, "is the agent, but cannot see what the person answered before"]
  no_sensing: [agent without sensing or diary, "is the agent with only the clock and the person's earlier answers"]
  no_peers: [agent without peers, "is the agent, but cannot look up other people"]
  no_memory: [agent without notes, "is the agent, but keeps no notes on its earlier predictions"]
  silent_day: [agent after a silent day, "is the agent without diary, as if the person had not answered for 24 hours"]
  voting: [one-call model with voting, "is asked as often as the agent replied, and takes the majority"]
  without_compare_to_baseline: [agent without the person's norms, lacks the tool compare_to_baseline]
  without_find_peer_cases: [agent without peer cases, lacks the tool find_peer_cases]
  without_find_similar_days: [agent without similar days, lacks the tool find_similar_days]
  without_get_behavioral_timeline: [agent without the timeline, lacks the tool get_behavioral_timeline]
  without_get_daily_summary: [agent without the daily summary, lacks the tool get_daily_summary]
  without_get_receptivity_history: [agent without the history tool, lacks the tool get_receptivity_history]
  without_query_raw_events: [agent without raw events, lacks the tool query_raw_events]
  without_query_sensing: [agent without sensor queries, lacks the tool query_sensing]

  sensing_forest: [sensor forest, is a random forest on hourly sensor measures]
  sensing_xgboost: [sensor boosting model, is gradient-boosted trees on hourly sensor measures]
  sensing_logistic: [sensor regression, is a logistic regression on hourly sensor measures]
  text_tfidf: [diary TF-IDF regression, is a logistic regression on the diary's weighted words and pairs of words]
  text_bag_of_words: [diary word-count regression, is a logistic regression on the counts of the diary's words]
  text_embeddings: [diary embedding regression, is a logistic regression on a sentence model's reading of the diary]
  combined_forest: [sensor and diary forest, is a random forest on sensor measures and the diary]
  combined_logistic: [sensor and diary regression, is a logistic regression on sensor measures and the diary]
  time_of_day: [time-of-day model, is a logistic regression on the hour and the weekday]
  personal_forest: [personal forest, "is a random forest on the person's earlier answers, the time and any sensor measures"]
  past_rate: [past-rate rule, says yes if the person has so far said yes more often than other people do]
  last_answer: [last-answer rule, says that the person's last answer will hold]

# In a study with no diaries, these take the place of those above.
without_diaries:
  struct_sense: [one-call model, "answers in one call, from a summary of the day and similar cases of other people"]
  auto_sense: [agent, "chooses its own tool calls, and can look up the person's earlier answers"]
  no_sensing: [agent without sensing, "is the agent with only the clock and the person's earlier answers"]
  silent_day: [agent after a silent day, "is the agent, as if the person had not answered for 24 hours"]

# These items have the names below, unless their description begins with another, as in "stress (0 is none)". Any other
# item keeps its own. A rating's target is "high" and that name.
items:
  pa: positive affect
  na: negative affect
  er_desire: desire for support
  available: availability
  responsive: timely response

# Under a study's name: words for its own items, targets and coded groups.
studies:
  ghent:
    "sex: 1": "sex: male"
    "sex: 2": "sex: female"
    cheer_up: self-cheering
    talked: talking about feelings
  parkinson:
    disturbed_state: disturbance by the prompt

# The headings of columns.
columns:
  n: surveys
  n failed: failed
  ba: accuracy
  ba per person: per person
  ba per person shuffled: per person, shuffled
  ba pooled: pooled
  ba pooled shuffled: pooled, shuffled
  macro f1: macro F1
  low: 95% from
  high: to
  cost_usd: dollars
