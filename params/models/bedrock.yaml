# Claude on Amazon Bedrock, under your institution's agreement with AWS. Run: pip install 'pulse-utils[bedrock]'
# It signs in as the AWS command line does, or with the key in AWS_BEARER_TOKEN_BEDROCK.
provider: bedrock
model: us.anthropic.claude-sonnet-5-6  # An inference profile. Its prefix (us, eu or global) decides where data is processed.
region: us-east-1
# base_url: https://vpce-....amazonaws.com  # a private endpoint
# US dollars for a million tokens. These are Anthropic's own. Put in those of your agreement and region.
price_input: 2
price_output: 10
price_cache_read: 0.2
price_cache_write: 2.5
