# Claude on Google's Vertex AI, under your institution's agreement with Google. Run: pip install 'pulse-utils[vertex]'
# Sign in first, with: gcloud auth application-default login
provider: vertex
model: claude-sonnet-5-6
region: us  # It decides where data is processed: us, eu, global, or one region.
# project: my-project  # Needed. Name yours here, or with -p project.
# US dollars for a million tokens. These are Anthropic's own. Put in those of your agreement and region.
price_input: 2
price_output: 10
price_cache_read: 0.2
price_cache_write: 2.5
