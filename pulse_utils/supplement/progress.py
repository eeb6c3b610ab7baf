"""One line that says how far `pulse run` is, and what each kernel is doing."""

import re
import sys

from tqdm import tqdm

BAR = r"\r([^\r\n|]*)\|[^\r\n|]*\|([^\r\n]*?\])|\r *|\x1b\[A"  # as tqdm draws one, wipes it, or moves up to it
SHAPE = "{n} of {total} steps done in {elapsed}. {desc}"
SECONDS_IN_A_LOG = 30  # between two drawings, since a file keeps them all


class Progress(tqdm):
    """Of so many `steps`."""

    def __init__(self, steps: int) -> None:
        self._running: dict[str, str] = {}
        pause = 0 if sys.stderr.isatty() else SECONDS_IN_A_LOG
        super().__init__(total=steps, bar_format=SHAPE, dynamic_ncols=True, mininterval=pause, miniters=0)

    def tell(self, step: str, text: str = "") -> str:
        """Pass on the `text` that a `step` wrote to stderr, and return it without its bars.

        A bar's latest figures go into this line, and the rest above it.
        """
        bars = [f" ({label}{figures})" for label, figures in re.findall(BAR, text) if figures]
        self._running[step] = bars[-1] if bars else self._running.get(step, "")
        self._draw()
        if said := re.sub(BAR, "", text).lstrip():
            self.write(said.rstrip(), file=sys.stderr)
        return said

    def finish(self, step: str) -> None:
        """Count a `step` as done."""
        del self._running[step]
        self._draw(1)

    def _draw(self, n_done: int = 0) -> None:
        self.set_description_str(", ".join(map("".join, self._running.items())), refresh=False)
        self.update(n_done)
