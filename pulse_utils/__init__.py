"""PULSE. Data flows one way: `importers` -> `study` -> `tools` -> `agent` -> `runs` -> `scoring`.

The public names are those in each package's `__all__`. Everything else may change between releases.
"""

from pulse_utils.errors import PulseError

__all__ = ["PulseError"]
