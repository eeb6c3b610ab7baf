# Claude on Amazon Bedrock, under your institution's agreement with AWS. Run: pip install 'pulse-utils[bedrock]'
# It signs in as the AWS command line does, or with the key in AWS_BEARER_TOKEN_BEDROCK.
provider: bedrock
# An inference profile of Claude 4.7 or later. Its prefix decides where data is processed.
# Not every model has an eu. one.
model: us.anthropic.claude-sonnet-5-6
region: us-east-1
# base_url: https://vpce-....amazonaws.com  # a private endpoint
# The run stops when all its conditions together have cost this much. To go on, raise it here or with -p total_cost_usd.
total_cost_usd: 10
# US dollars for a million tokens, as listed for Sonnet 5.6 in December 2026. A us. profile costs 10% more than a
# global. one. Put in those of your agreement and region.
price_input: 2.2
price_output: 11
price_cache_read: 0.11
price_cache_write: 2.75
