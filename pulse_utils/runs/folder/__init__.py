"""What is stored under `OUTPUT_DIR`: runs and baselines. `docs/runs.md` gives the format."""
