# Every file of params/controls. For a language model, 07_controls names those that are yet to be run.
controls: all
