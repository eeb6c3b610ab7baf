"""The agent: one loop, conditions as data, prompts, memory, and the two models that drive it."""

from pulse_utils.agent.conditions import CONDITIONS, Condition, load_condition

__all__ = ["CONDITIONS", "Condition", "load_condition"]
