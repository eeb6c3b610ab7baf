"""Finding and copying the notebooks and parameter files, in a checkout, a user's own folder or an installed wheel."""

import shutil
from pathlib import Path

from pulse_utils.errors import PulseError

PACKAGE = Path(__file__).parent
SHIPPED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent


def project_root() -> Path:
    """The working directory, or its parent inside `notebooks/`, where Jupyter starts a kernel."""
    here = Path.cwd()
    return here.parent if here.name == "notebooks" and (here.parent / "params").is_dir() else here


def project_files(folder: str, pattern: str) -> dict[str, Path]:
    """The shipped files of a folder by stem, with the user's own in place of them or beside them."""
    return {path.stem: path for root in (SHIPPED, project_root()) for path in sorted((root / folder).glob(pattern))}


def shipped_or_own(path: Path) -> Path:
    """A path under `params/` that the user has no file at means PULSE's own."""
    is_shipped = not path.exists() and path.parts[:1] == ("params",) and (SHIPPED / path).is_file()
    return SHIPPED / path if is_shipped else path


def copy_project(folder: Path) -> list[Path]:
    """Copy the notebooks, parameter files and prompts. Nothing is copied if that would overwrite a changed file."""
    sources = [*sorted(SHIPPED.glob("notebooks/*.ipynb")), *sorted(SHIPPED.glob("params/**/*.*"))]
    copies = {source: folder / source.relative_to(SHIPPED) for source in sources}
    copies |= {source: folder / "prompts" / source.name for source in sorted(PACKAGE.glob("agent/prompts/*.jinja"))}
    for source, copy in copies.items():
        if copy.exists() and copy.read_bytes() != source.read_bytes():
            raise PulseError(
                f"{copy}: this file exists and differs from PULSE's. Move it away, or name another folder."
            )
    for source, copy in copies.items():
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, copy)
    return list(copies.values())
