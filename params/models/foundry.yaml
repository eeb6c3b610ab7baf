# Claude on Microsoft Foundry, billed through Azure. Anthropic is the data processor: see docs/privacy.md.
# The key is read from ANTHROPIC_FOUNDRY_API_KEY. Without one it signs in as the Azure command line does, after:
# pip install 'pulse-utils[foundry]'
provider: foundry
model: claude-sonnet-5-6  # your deployment's name
# project: my-resource  # Needed. It is the first part of my-resource.services.ai.azure.com.
# The run stops when all its conditions together have cost this much. To go on, raise it here or with -p total_cost_usd.
total_cost_usd: 10
# US dollars for a million tokens, as Anthropic listed them for Sonnet 5.6 in December 2026. Put in those of your
# agreement and region.
price_input: 2
price_output: 10
price_cache_read: 0.1
price_cache_write: 2.5
