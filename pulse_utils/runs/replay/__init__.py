"""Predicting each participant's surveys in order: `offline` on workers, or `paid` under a budget."""
