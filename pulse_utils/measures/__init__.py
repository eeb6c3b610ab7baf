"""`Past`, and the numbers that are computed from it. There is no wording here. `docs/tools.md` has the definitions."""
