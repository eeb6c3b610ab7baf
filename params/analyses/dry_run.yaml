# After a model's file: write what would be sent, with an estimate of the cost, and send nothing.
dry_run: true
