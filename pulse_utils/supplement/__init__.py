"""`pulse run`: executing the notebooks, and rendering them as pages."""

from pulse_utils.supplement.execute import gather_parameters, run_notebooks

__all__ = ["gather_parameters", "run_notebooks"]
