# OpenAI's own models, through the Responses API, which is told to store nothing. It costs money.
# The key is read from OPENAI_API_KEY.
provider: responses
model: gpt-6-sol  # Put in the model that you want, or on Azure your deployment's name.
effort: low  # Leave it out for a model that does not reason.
# For Azure OpenAI:
# base_url: https://my-resource.openai.azure.com/openai/v1
# api_key_env: AZURE_OPENAI_API_KEY
# The run stops when all its conditions together have cost this much. To go on, raise it here or with -p total_cost_usd.
total_cost_usd: 10
# US dollars for a million tokens, as listed for gpt-6-sol in December 2026. For another model, change all four.
price_input: 2
price_output: 10
price_cache_read: 0.2
price_cache_write: 2.5
