# Sends diaries, profiles and sensing summaries to Anthropic, and costs money. The key is read from ANTHROPIC_API_KEY.
model: claude-sonnet-5-6
# US dollars for a million tokens, as Sonnet models have been priced. Check them against the current price list.
price_input: 3
price_output: 15
price_cache_read: 0.3
price_cache_write: 3.75
