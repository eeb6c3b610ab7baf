"""The prompts, as templates. Whatever a participant or a model wrote goes in through `quote`."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FunctionLoader, StrictUndefined, meta, nodes

from pulse_utils.errors import PulseError, suggest
from pulse_utils.files import digest_of, text_digest
from pulse_utils.own_code import blaming
from pulse_utils.study.config import StudyConfig
from pulse_utils.study.reading import read_text
from pulse_utils.tools.toolbox import TOOLS
from pulse_utils.tools.wording import quote

FOLDER = Path(__file__).parent
OF_A_FOLD = (
    "condition",
    "tools",
    "streams",
    "has_nights",
    "peers",
    "feedback",
    "max_turns",
    "definitions",
    "has_diaries",
)
# What each template is given, beside `config`.
VARIABLES = {
    "system": OF_A_FOLD,
    "targets": OF_A_FOLD,
    "serve": OF_A_FOLD,
    "survey": ("briefing", "investigates", "has_diaries"),
    "reminder": ("last_turn",),
    "cut_off": (),
    "call_as_text": (),
    "no_such_tool": ("offered",),
    "reflection": ("briefing", "answer", "held"),
    "note": ("reflection",),
    "memory": ("memory",),
    "summary": ("summary", "notes"),
}


class Prompts:
    """The built-in templates, with those of the user's `folder` in their place."""

    def __init__(self, config: StudyConfig | None = None, folder: str | None = None) -> None:
        self._config = config
        paths = sorted(Path(folder).expanduser().absolute().glob("*.md*")) if folder else []
        self.own = tuple((path, read_text(path)) for path in paths if path.name.lower() != "readme.md")
        if folder and not self.own:
            raise PulseError(f"prompts: {folder} holds no template, such as system.md.jinja. `pulse init` copies them.")
        for path, text in self.own:
            self._check(path, text)
        for seldom_used in ("reminder", "cut_off", "call_as_text", "no_such_tool", "summary") if self.own else ():
            self.render(seldom_used, last_turn=True, offered=["a tool"], summary="A summary.", notes=("A note.",))

    def render(self, template: str, **values: Any) -> str:
        """A `template`, by its name, filled in with the `values`."""
        with blaming(*(path for path, _ in self.own)):
            found = _environment(self.own).get_template(f"{template}.md.jinja")
            return found.render(values, config=self._config).strip()

    def _check(self, path: Path, text: str) -> None:
        """A mistake in a branch that is seldom taken must not wait for that."""
        name = path.name.removesuffix(".md.jinja")
        is_included = any(path.name in other for _, other in self.own)
        if name not in VARIABLES and not is_included:
            names = [f"{name}.md.jinja" for name in VARIABLES]
            raise PulseError(f"{path}: no template has this name, so it would not be used. {suggest(path.name, names)}")
        with blaming(path, line=1):
            tree = _environment(self.own).parse(text, filename=str(path))
            unknown = meta.find_undeclared_variables(tree) if name in VARIABLES else set()
        known = ["config", *VARIABLES.get(name, ())]
        assigned = {node.name for node in tree.find_all(nodes.Name) if node.ctx == "store"}
        for node in tree.find_all(nodes.Name):
            if node.name in unknown - assigned - set(known):
                raise PulseError(f"{path}, line {node.lineno}: {node.name} is undefined. {suggest(node.name, known)}")


@cache
def _environment(own: tuple[tuple[Path, str], ...]) -> Environment:
    built_in = [(path, path.read_text("utf-8")) for path in FOLDER.glob("*.jinja")]
    sources = {path.name: (text, str(path), None) for path, text in [*built_in, *own]}
    loader = FunctionLoader(sources.get)
    environment = Environment(loader=loader, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["quote"] = quote
    return environment


def is_built_in(name: str, sha256: str) -> bool:
    """Whether a user's template is an unedited copy."""
    path = FOLDER / name
    return path.is_file() and text_digest(path.read_text("utf-8")) == sha256


def prompts_digest() -> str:
    """Of the built-in templates that a run uses, and the tools' descriptions."""
    texts = [path.read_text("utf-8") for path in sorted(FOLDER.glob("*.jinja")) if path.name != "serve.md.jinja"]
    return digest_of([text_digest("\0".join(texts)), [tool.description for tool in TOOLS.values()]])
