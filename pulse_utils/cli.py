"""The `pulse` command. Each subcommand imports what it needs, so that help comes quickly."""

from pathlib import Path
from typing import Any

import click

from pulse_utils.errors import PulseError


class Commands(click.Group):
    """Shows the user's errors as a sentence, and keeps tracebacks for bugs."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PulseError as error:
            raise click.ClickException(str(error)) from None
        except OSError as error:
            if error.filename is None:
                raise
            raise click.ClickException(f"{error.filename}: {error.strerror}. Check the path and the disk.") from None


@click.group(cls=Commands)
@click.version_option(package_name="pulse-utils")
def main() -> None:
    """Predict affect and receptivity from phone sensing and diaries."""


FILES = click.option(
    "-f", "files", multiple=True, type=Path, metavar="PARAMS.yaml", help="Parameters. Later files win."
)
PAIRS = click.option(
    "-p", "pairs", multiple=True, nargs=2, metavar="NAME VALUE", help="A parameter. It wins over files."
)
WHO = click.option("--participant", required=True, metavar="ID")
WHEN = click.option("--at", required=True, metavar="TIME", help="ISO 8601. Without an offset, in the person's zone.")


@main.command()
@FILES
@PAIRS
def run(files: tuple[Path, ...], pairs: tuple[tuple[str, str], ...]) -> None:
    """Run every notebook and condition, and write the supplement. Running again resumes."""
    from pulse_utils.runs.settings import gather_parameters
    from pulse_utils.supplement import run_notebooks

    output_dir = run_notebooks(gather_parameters(list(files), list(pairs)))
    click.echo(f"Open {output_dir / 'index.html'} to read the supplement.\nThe results are in {output_dir}")


@main.command()
@click.argument("folder", metavar="DIR", type=Path)
def init(folder: Path) -> None:
    """Copy the notebooks and parameter files to DIR, to make them your own."""
    from pulse_utils.project import copy_project

    click.echo(f"{len(copy_project(folder))} files are in {folder}. `pulse run` uses them when you run it there.")


@main.command("import")
@click.argument("kind")
@click.argument("source", type=Path)
@click.argument("study", type=Path)
def import_(kind: str, source: Path, study: Path) -> None:
    """Turn the export at SOURCE into the study folder STUDY. KIND is studentlife or semeval."""
    from pulse_utils.importers import import_study

    click.echo(import_study(kind, source, study))


@main.command()
@click.argument("study")
@WHO
@WHEN
@click.option("--diary", metavar="TEXT", help="What they write now. Without it, the prediction goes by sensing alone.")
@click.option("--run", type=Path, metavar="FOLDER", help="A run whose memory to use, as it stood at that moment.")
@FILES
@PAIRS
def predict(
    study: str,
    participant: str,
    at: str,
    diary: str | None,
    run: Path | None,
    files: tuple[Path, ...],
    pairs: tuple[tuple[str, str], ...],
) -> None:
    """Predict for one participant at any moment, and advise to act or to wait. It prints JSON."""
    from pulse_utils import runs
    from pulse_utils.runs.settings import gather_parameters

    parameters = gather_parameters(list(files), list(pairs)) | {"study": study}
    found = runs.predict(participant=participant, at=at, diary=diary, run=run, progress=True, **parameters)
    click.echo(found.model_dump_json(indent=2))


@main.command()
@click.argument("study")
@WHO
@WHEN
def serve(study: str, participant: str, at: str) -> None:
    """Serve the eight tools over stdio, for one participant as of one moment. Peers are everyone else."""
    import anyio

    from pulse_utils.study import load_study
    from pulse_utils.tools import Past, PeerPool, Toolbox
    from pulse_utils.tools.server import serve_stdio

    loaded = load_study(study)
    peers = PeerPool(loaded, set(loaded.participants["participant_id"]) - {participant})
    anyio.run(serve_stdio, Toolbox(Past(loaded, participant, at), peers))
