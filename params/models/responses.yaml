# OpenAI's own models, through the Responses API, which is told to store nothing. It costs money.
# The key is read from OPENAI_API_KEY.
provider: responses
model: gpt-6-sol  # Put in the model that you want, or on Azure your deployment's name.
effort: low  # Leave it out for a model that does not reason.
# For Azure OpenAI:
# base_url: https://my-resource.openai.azure.com/openai/v1
# api_key_env: AZURE_OPENAI_API_KEY
# A budget in dollars needs your model's prices, for a million tokens:
# price_input:
# price_output:
# price_cache_read:
