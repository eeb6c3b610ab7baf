# Sends diaries, profiles and sensing summaries to Anthropic, and costs money. The key is read from ANTHROPIC_API_KEY.
model: claude-sonnet-5-6
# effort: low  # Less thinking, and so a lower cost: low, medium, high, xhigh or max.
# US dollars for a million tokens. Input and output are Sonnet 5.6's list prices in December 2026, and the cache's
# are Sonnet 5.5's. Check all four against the current list.
price_input: 2
price_output: 10
price_cache_read: 0.2
price_cache_write: 2.5
