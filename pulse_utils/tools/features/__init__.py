"""Figures computed from a `Past`. `docs/tools.md` gives their definitions."""
