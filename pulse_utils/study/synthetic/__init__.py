"""A seeded synthetic cohort, shaped like the paper's. Nothing in it comes from a real person."""

from pulse_utils.study.synthetic.cohort import SIZES, Cohort, simulate

__all__ = ["SIZES", "Cohort", "simulate"]
