# After a model's file: a second run with the same settings, which 07_controls sets beside the first.
repeat: 2
