"""What the agent remembers of one participant: its own reflections, and the one bit of feedback after each."""

from dataclasses import dataclass, field, replace

from pulse_utils.agent.conversation import Model, Source, Step, Usage
from pulse_utils.agent.prompts import Prompts
from pulse_utils.tools import Past
from pulse_utils.tools.wording import shorten

LIMIT = 4000  # characters, like the three below
REFLECTION_LIMIT = 400
SUMMARY_LIMIT = 1200
KEPT_UNFOLDED = 1400


class Reflection(Source):
    """What one survey adds to memory. With a `summary`, that replaces the old one and the oldest `n_folded` notes."""

    moment: str
    feedback: bool | None
    text: str
    summary: str | None = None
    n_folded: int = 0
    usage: Usage = Usage()


@dataclass(frozen=True)
class Memory:
    prompts: Prompts = field(default_factory=Prompts, compare=False)
    summary: str = ""
    notes: tuple[str, ...] = ()
    n_told: int = 0
    n_held: int = 0

    def after(self, reflection: Reflection | None) -> "Memory":
        if reflection is None:
            return self
        note = self.prompts.render("note", reflection=reflection)
        return Memory(
            self.prompts,
            summary=reflection.summary or self.summary,
            notes=(*self.notes, note)[reflection.n_folded :],
            n_told=self.n_told + (reflection.feedback is not None),
            n_held=self.n_held + bool(reflection.feedback),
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


def feedback(past: Past) -> bool | None:
    """Whether the study's conjunction held at the latest survey of `past`, against the means before that survey."""
    items = [past.config.targets[target] for target in past.access.feedback_targets(past.config)]
    states = [past.answers.states[item][-1] for item in items]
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
