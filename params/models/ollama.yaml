# A model in Ollama 0.13 or later. Ollama is told never to shorten a conversation.
provider: ollama
model: local  # Put in a name from `ollama list`. The model must be able to call tools.
base_url: http://127.0.0.1:11434
# max_tokens: 8000  # The context is this and 24,000 tokens more, or the model's own limit if that is lower.
concurrency: 1
timeout_s: 1800
