# A model on this machine that speaks the Messages API, such as llama.cpp's server. No key is sent.
# These settings suit a very small model with a context of 8,192 tokens. For a capable one, remove the last four.
model: local
base_url: http://127.0.0.1:8089
concurrency: 1
timeout_s: 1800
force_tool: true
tool_hint: Begin your reply with <tool_call>
max_turns: 4
max_tokens: 600
