"""What the agent remembers of one participant: its own reflections, and the one bit of feedback after each."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from pulse_utils.agent.conversation import Model, Source, Step, Usage
from pulse_utils.agent.prompts import Prompts
from pulse_utils.measures.clock import instant
from pulse_utils.tools import Past
from pulse_utils.tools.wording import shorten

LIMIT = 4000  # characters, like the three below
REFLECTION_LIMIT = 400
SUMMARY_LIMIT = 1200
KEPT_UNFOLDED = 1400


class Reflection(Source):
    """What one survey adds to memory. With a `summary`, that replaces the old one and the oldest `n_folded` notes.

    It is about the survey at `time`, and counts from `known_at`. In older records without them, it counts at once.
    """

    moment: str
    feedback: bool | None
    text: str
    summary: str | None = None
    n_folded: int = 0
    usage: Usage = Usage()
    time: datetime | None = None
    known_at: datetime | None = None


@dataclass(frozen=True)
class Memory:
    """The `notes` so far, and a `summary` of older ones. It is never changed: `after` gives the next."""

    prompts: Prompts = field(default_factory=Prompts, compare=False)
    summary: str = ""
    notes: tuple[str, ...] = ()
    n_told: int = 0
    n_held: int = 0
    n_folded: int = 0
    # Reflections whose feedback is not known yet, each with how many notes had been folded when it was written.
    waiting: tuple[tuple[Reflection, int], ...] = ()

    def after(self, reflection: Reflection | None) -> "Memory":
        """With one more survey's `reflection`, if it had one."""
        if reflection is None:
            return self
        if reflection.time is None:
            return self._with(reflection, self.n_folded)
        return replace(self, waiting=(*self.waiting, (reflection, self.at(reflection.time).n_folded)))

    def at(self, time: datetime) -> "Memory":
        """With the notes whose feedback was known before that time. It cannot go back to an earlier one."""
        memory = replace(self, waiting=())
        # In the order in which they became known, which no other survey can change.
        for reflection, n_folded in sorted(self.waiting, key=lambda one: one[0].known_at or time):
            if reflection.known_at and reflection.known_at < time:
                memory = memory._with(reflection, n_folded)
            else:
                memory = replace(memory, waiting=(*memory.waiting, (reflection, n_folded)))
        return memory

    def _with(self, reflection: Reflection, n_folded_then: int) -> "Memory":
        """A summary that comes late may have been overtaken by one that covers more."""
        n_more = max(0, n_folded_then + reflection.n_folded - self.n_folded)
        return replace(
            self,
            summary=reflection.summary if n_more and reflection.summary else self.summary,
            notes=(*self.notes, self.prompts.render("note", reflection=reflection))[n_more:],
            n_told=self.n_told + (reflection.feedback is not None),
            n_held=self.n_held + bool(reflection.feedback),
            n_folded=self.n_folded + n_more,
        )

    def text(self) -> str:
        """Within the limit even while a failed summary leaves too many notes: those wait, unseen, for the next."""
        return self.prompts.render("memory", memory=replace(self, notes=self.latest(LIMIT - len(self.summary))))

    def latest(self, characters: int) -> tuple[str, ...]:
        """As many of the newest notes as fit."""
        notes = self.notes
        while sum(map(len, notes)) > characters:
            notes = notes[1:]
        return notes


def feedback(past: Past, items: list[str], survey: datetime) -> bool | None:
    """Whether these items' targets all held at an earlier survey, against the means before that survey."""
    row = past.answers.time.searchsorted(instant(survey))
    states = [past.answers.states[item][row] for item in items]
    return all(states) if states and all(state in (0, 1) for state in states) else None


async def remember(model: Model, memory: Memory, written: Step, moment: str, held: bool | None) -> Reflection:
    """Make a note of what the model wrote. Once memory is over its limit, have it fold the older notes."""
    text = shorten(written.text.strip(), REFLECTION_LIMIT)
    source = written.model_dump(include=set(Source.model_fields))
    reflection = Reflection(moment=moment, feedback=held, text=text, usage=written.usage, **source)
    grown = memory.after(reflection)
    if grown.latest(LIMIT - len(grown.summary)) != grown.notes:
        older = grown.notes[: len(grown.notes) - len(grown.latest(KEPT_UNFOLDED))]
        written = await model.note(memory.prompts.render("summary", summary=grown.summary, notes=older))
        reflection.usage += written.usage
        if summary := shorten(written.text.strip(), SUMMARY_LIMIT):
            reflection.summary, reflection.n_folded = summary, len(older)
    return reflection
