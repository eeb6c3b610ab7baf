"""The `pulse` command. Each subcommand imports what it needs, so that help comes quickly."""

import io
import json
import sys
import warnings
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from pulse_utils.errors import RESUMES, PulseError, show_warnings_plainly, why_stopped

KEPT = {
    "run": RESUMES,
    "import": "The study holds all of this import or none of it, so it is safe to run again.",
    "forget": "The study is whole. Run the command again to finish.",
    "decide": "The log is whole. Run the command again with the same --at to finish.",
    "init": "The files that were copied are kept.",
}


class Commands(click.Group):
    """Shows the user's errors as a sentence, and keeps tracebacks for bugs."""

    def invoke(self, ctx: click.Context) -> Any:
        """Run the subcommand that `ctx` names."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):  # A console that is not UTF-8 cannot show every name.
                stream.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                show_warnings_plainly()
                return super().invoke(ctx)
        except PulseError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # Whoever was reading has left, and click ends quietly.
        except (KeyboardInterrupt, MemoryError, OSError) as error:
            kept = KEPT.get(ctx.invoked_subcommand or "", "No study or run was changed.")
            raise click.ClickException(f"{why_stopped(error)} {kept}") from None


@click.group(cls=Commands)
@click.version_option(package_name="pulse-utils")
def main() -> None:
    """Predict affect and receptivity from phone sensing and diaries."""


def with_parameters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command -f and -p, which it gets together as `parameters`."""

    @click.option("-f", "files", multiple=True, type=Path, metavar="PARAMS.yaml", help="Parameters. Later files win.")
    @click.option("-p", "pairs", multiple=True, nargs=2, metavar="NAME VALUE", help="A parameter. It wins over files.")
    @wraps(command)
    def gathered(files: tuple[Path, ...], pairs: tuple[tuple[str, str], ...], **others: Any) -> None:
        from pulse_utils.runs.settings import gather_parameters

        command(parameters=gather_parameters(list(files), list(pairs)), **others)

    return gathered


WHO = click.option("--participant", required=True, metavar="ID")
WHEN = click.option("--at", required=True, metavar="TIME", help="ISO 8601. Without an offset, in the person's zone.")


@main.command()
@click.option("--pages-only", is_flag=True, help="Keep each notebook's page, and not its executed .ipynb copy.")
@with_parameters
def run(parameters: dict, pages_only: bool) -> None:
    """Run every notebook and condition, and write the supplement. Running again resumes."""
    from pulse_utils.supplement import run_notebooks

    output_dir = run_notebooks(parameters, pages_only)
    if parameters.get("dry_run"):
        click.echo(f"Nothing was sent. The requests are in {output_dir}, and this plan in its index.html.")
    else:
        click.echo(f"Open {output_dir / 'index.html'} to read the supplement.\nThe results are in {output_dir}")


@main.command()
@click.argument("folder", metavar="DIR", type=Path)
def init(folder: Path) -> None:
    """Copy the notebooks, parameter files and prompts to DIR, to make them your own."""
    from pulse_utils.project import copy_project

    click.echo(f"PULSE's {len(copy_project(folder))} files are in {folder.resolve()}. `pulse run` uses them there.")
    click.echo("The prompts are used only if you name their folder: -p prompts prompts")


@main.command("import")
@click.argument("kind")
@click.argument("source", type=Path)
@click.argument("study", type=Path)
@click.option("--mapping", type=Path, metavar="FILE", help="Columns, ids and zones. Without it, table writes a draft.")
@click.option("--encoding", metavar="NAME", help="For a draft: the files' encoding, such as cp949. The draft keeps it.")
@click.option("--workers", default=1, metavar="N", help="Processes to read with.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask cluster to read with. It must see the same files.")
def import_(kind: str, source: Path, study: Path, mapping: Path | None, **options: Any) -> None:
    """Add the export at SOURCE to the study folder STUDY.

    KIND is table, aware or beiwe, or a public study: studentlife, semeval, ghent, parkinson or ssaqs.
    """
    from pulse_utils.importers import import_study

    click.echo(import_study(kind, source, study, mapping, **options))


@main.command()
@click.argument("study")
@WHO
@WHEN
@click.option("--diary", metavar="TEXT", help="What they write now. Without it, the prediction goes by sensing alone.")
@click.option("--run", type=Path, metavar="FOLDER", help="A run whose memory to use, as it stood at that moment.")
@with_parameters
def predict(study: str, participant: str, at: str, diary: str | None, run: Path | None, parameters: dict) -> None:
    """Predict for one participant at any moment, and advise to act or to wait. It prints JSON."""
    from pulse_utils import runs

    parameters |= {"study": study}
    found = runs.predict(participant=participant, at=at, diary=diary, run=run, progress=True, **parameters)
    click.echo(json.dumps(found.model_dump(mode="json"), indent=2))  # in ASCII, so that any console keeps it valid


@main.command()
@click.argument("study")
@click.option("--at", required=True, metavar="TIME", help="ISO 8601 with an offset, or now.")
@click.option("--log", required=True, type=Path, metavar="FILE", help="The trial's log, a CSV. Rows are only added.")
@with_parameters
def decide(study: str, at: str, log: Path, parameters: dict) -> None:
    """Decide for every participant whether to treat them now, and add a row for each to the log. It sends nothing."""
    from pulse_utils.runs.live.decide import decide, refuse_a_bad_day

    parameters |= {"study": study, "log": log}
    rows = decide(at=at, progress=True, **parameters)
    counts = f"{len(rows):,} people, {rows['availability'].sum():,} available, {rows['treatment'].sum():,} to treat"
    click.echo(f"{log} holds the decisions for {rows['time'].iloc[0]:%Y-%m-%dT%H:%M:%SZ}: {counts}.")
    refuse_a_bad_day(rows)


@main.command()
@click.argument("study")
@WHO
@WHEN
@with_parameters
def serve(study: str, participant: str, at: str, parameters: dict) -> None:
    """Serve the eight tools over stdio, for one participant as of one moment. Peers are everyone else."""
    import anyio

    from pulse_utils.runs.live.serve import toolbox_to_serve
    from pulse_utils.tools.server import serve_stdio

    anyio.run(serve_stdio, *toolbox_to_serve(study, participant, at, parameters))


@main.command()
@click.argument("study")
@click.option(
    "--surveys", default=20, type=click.IntRange(1), help="How many to test the future at.", show_default=True
)
@with_parameters
def check(study: str, surveys: int, parameters: dict) -> None:
    """Validate STUDY, check its clocks, and test that the tools show nothing that it dates later."""
    from pulse_utils.ethics import check_study

    parameters |= {"study": study}
    checked = check_study(n_surveys=surveys, **parameters)
    click.echo(checked.text)
    raise SystemExit(0 if checked.passed else 1)


@main.command()
@click.argument("study", type=Path)
@WHO
@click.option("--outputs", multiple=True, type=Path, metavar="DIR", help="Where else to look for results.")
@click.option("--yes", is_flag=True, help="Delete what is found without asking.")
def forget(study: Path, participant: str, outputs: tuple[Path, ...], yes: bool) -> None:
    """Remove a participant from STUDY, and offer to delete the runs and caches that used them."""
    from pulse_utils import ethics
    from pulse_utils.ethics.traces import Traces

    roots = [Path.cwd(), *outputs]
    traces = Traces(study, participant, roots)  # first, while their diaries can be looked for
    click.echo(ethics.forget(study, participant))
    click.echo(f"Under {' and '.join(map(str, roots))}, {traces}")
    question = "Delete what PULSE made? Runs on a language model would have to be paid for again"
    if traces.ours and (yes or click.confirm(question)):
        traces.delete()
        click.echo("What PULSE made is deleted.")
    click.echo("Your exports, copies elsewhere and whatever a remote model was sent are beyond this command.")
