"""PULSE. Data flows one way: `importers` -> `study` -> `tools` -> `agent` -> `runs` -> `scoring`.

`docs/parameters.md` lists the public names. Everything else may change between releases.
"""

from pulse_utils.errors import PulseError

__all__ = ["PulseError"]
