# Any server that speaks Chat Completions: vLLM, llama.cpp, or your institution's gateway. For Ollama, use ollama.yaml.
# Start vLLM with --enable-auto-tool-choice --tool-call-parser NAME, and llama.cpp with --jinja.
provider: openai
model: local  # Put in the name that your server knows. The model must be able to call tools.
base_url: http://127.0.0.1:8000/v1  # vLLM's usual address
# api_key_env: GATEWAY_KEY  # the variable that holds a key, if the server wants one
concurrency: 2
timeout_s: 1800
