# No language model: a regularised additive model over the same findings. Free, and nothing leaves the machine.
model: offline
