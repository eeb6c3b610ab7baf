# Sends diaries, profiles and sensing summaries to Anthropic, and costs money. The key is read from ANTHROPIC_API_KEY.
model: claude-sonnet-5-6
# effort: low  # Less thinking, and so a lower cost: low, medium, high, xhigh or max.
# The run stops when all its conditions together have cost this much. To go on, raise it here or with -p total_cost_usd.
total_cost_usd: 10
# US dollars for a million tokens, as listed for Sonnet 5.6 in December 2026. Check them against the current list.
price_input: 2
price_output: 10
price_cache_read: 0.1
price_cache_write: 2.5
