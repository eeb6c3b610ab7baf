# Any server that speaks Chat Completions: vLLM, Ollama, llama.cpp, or your institution's gateway.
provider: openai
model: local  # Put in the name that your server knows. The model must be able to call tools.
base_url: http://127.0.0.1:8000/v1  # vLLM's. Ollama's port is 11434, and its context must be raised to 16,384 tokens.
# api_key_env: GATEWAY_KEY  # the variable that holds a key, if the server wants one
concurrency: 2
timeout_s: 1800
