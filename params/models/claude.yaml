# Sends diaries, profiles and sensing summaries to Anthropic, and costs money. The key is read from ANTHROPIC_API_KEY.
model: claude-sonnet-5-6
