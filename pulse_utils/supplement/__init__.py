"""`pulse run`: executing the notebooks, and rendering them as pages."""

from pulse_utils.supplement.execute import run_notebooks
from pulse_utils.supplement.pages import add_page

__all__ = ["add_page", "run_notebooks"]
