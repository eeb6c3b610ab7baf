"""`pulse run`: executing the notebooks, and rendering them as pages."""

from pulse_utils.supplement.execute import run_notebooks

__all__ = ["run_notebooks"]
