"""The prompts, as templates. Whatever a participant or a model wrote goes in through `quote`."""

import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pulse_utils.tools.wording import quote

FOLDER = Path(__file__).parent
_TEMPLATES = Environment(
    loader=FileSystemLoader(FOLDER), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, auto_reload=False
)
_TEMPLATES.filters["quote"] = quote


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.md.jinja").render(values).strip()


def templates_digest() -> str:
    texts = [path.read_text("utf-8") for path in sorted(FOLDER.glob("*.jinja"))]
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
