import os

PREFIXES = ("ANTHROPIC_", "OPENAI_", "AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "CLOUD_ML_")


def clear_providers_variables():
    """So that no test or benchmark can meet a real key or address."""
    for name in [name for name in os.environ if name.startswith(PREFIXES)]:
        del os.environ[name]
