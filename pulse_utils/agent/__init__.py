"""The paper's agent: one loop, conditions as data, prompts and memory. It knows a model only as `Model`."""

from pulse_utils.agent.conditions import CONDITIONS, Condition, load_condition

__all__ = ["CONDITIONS", "Condition", "load_condition"]
