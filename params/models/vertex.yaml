# Claude on Google's Vertex AI, under your institution's agreement with Google. Run: pip install 'pulse-utils[vertex]'
# Sign in first, with: gcloud auth application-default login
provider: vertex
model: claude-sonnet-5-6
region: us  # It decides where data is processed: us, eu, global, or one region.
# project: my-project  # Needed. Name yours here, or with -p project.
# The run stops when all its conditions together have cost this much. To go on, raise it here or with -p total_cost_usd.
total_cost_usd: 10
# US dollars for a million tokens, as listed for Sonnet 5.6 in December 2026. Any region costs 10% more than global.
# Put in those of your agreement and region.
price_input: 2.2
price_output: 11
price_cache_read: 0.11
price_cache_write: 2.75
