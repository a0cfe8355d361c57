"""The `receval` command."""

import gc
import io
import shlex
import signal
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from receval_nb.common.errors import DataWarning, InputError, require_choice
from receval_nb.common.words import count
from receval_nb.datasets import fetch as downloads
from receval_nb.experiment.workers import wanted_executor
from receval_nb.io.files import write_text
from receval_nb.metrics import table_check
from receval_nb.notebook.batch_plan import Kernel, plan
from receval_nb.notebook.new_study import add_notebook, start_study
from receval_nb.report import across, reopen
from receval_nb.report.checklist_answers import line_of
from receval_nb.report.saved import verification
from receval_nb.report.saved.folder import (
    INDEX,
    PAGE,
    batch_title,
    is_page,
    reports_in,
    require_room_for_index,
    stored_results,
)
from receval_nb.store.history import history as read_history
from receval_nb.upgrade.reports import has_ids

Pairs = tuple[tuple[str, str], ...]

_parameters = click.option(
    "-p",
    "--parameter",
    "pairs",
    nargs=2,
    multiple=True,
    metavar="NAME VALUE",
    help="Set a notebook parameter. Lists are a,b or [a, b].",
)
_out = click.option("--out", type=click.Path(path_type=Path), help="The output folder; by default, one in reports/.")


class _PlainErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_PlainErrors, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="receval")
def main() -> None:
    """Reproducible evaluation of sequential recommenders."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # redirected on Windows, it lacks signs such as the minus
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--notebook", default="next_item", show_default=True, help="The kit's notebook to start from.")
def init(folder: Path, notebook: str) -> None:
    """Make a study folder, with a notebook to edit and a batch that runs it on simulated data."""
    if added := add_notebook(folder, notebook):
        click.echo(f"Added {added}.")
        return
    start_study(folder, notebook)
    click.echo(
        f"Made {folder}. For a first report:\n  cd {shlex.quote(str(folder.absolute()))}\n  receval run study.yml"
    )


@main.command()
@click.argument("target")
@_parameters
@_out
@click.option("--timeout", type=click.IntRange(min=1), help="The most seconds that one cell may take.")
@click.option("--jobs", type=click.IntRange(min=1), help="Spread the runs over this many local processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the runs over the workers of this Dask scheduler.")
@click.option(
    "--only", multiple=True, metavar="ENTRY", help="Run this entry of the batch, and keep the others' reports."
)
def run(
    target: str,
    pairs: Pairs,
    out: Path | None,
    timeout: int | None,
    jobs: int | None,
    scheduler: str | None,
    only: tuple[str, ...],
) -> None:
    """Run a notebook, by name or path, or a YAML batch of them, and write the reports."""
    if jobs and scheduler:
        raise InputError("--jobs and --scheduler both say where the runs go. Give one of them.")
    if scheduler is not None and ":" not in scheduler:
        raise InputError(f"{scheduler!r} is not a scheduler's address. Write it like tcp://host:8786.")
    executor = wanted_executor(scheduler) if scheduler else jobs or ""
    _run(target, _once(pairs), out, Kernel(timeout, str(executor)), only)


@main.command()
@click.argument("truth")
@click.argument("files", nargs=-1, required=True, metavar="[MODEL=]FILE...")
@_parameters
@_out
def score(truth: str, files: tuple[str, ...], pairs: Pairs, out: Path | None) -> None:
    """Report on predictions made elsewhere. Repeat a MODEL for each of its seeds.

    TRUTH is an exported split's folder, or a table of the right answers. One FILE may also hold several models or
    seeds, in columns of those names.
    """
    predictions: dict[str, list[str]] = {}
    for entry in files:
        model, _, file = entry.rpartition("=") if not Path(entry).exists() else ("", "", entry)
        if "=" in model and not Path(file).exists():
            model, _, file = entry.partition("=")
        if not model and (model := Path(file).name.split(".")[0]) in predictions:
            raise InputError(
                f"Two files are called {model!r}. Write MODEL=FILE, to say whether they are seeds or models."
            )
        predictions.setdefault(model, []).append(file)
    _run("predictions", _once((*pairs, ("truth", truth), ("predictions", predictions))), out, Kernel())


@main.command()
@click.argument("notebook", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), help="By default, the notebook's path with .html."
)
def render(notebook: Path, out: Path | None) -> None:
    """Make the HTML report from a notebook that papermill or JupyterLab ran."""
    from receval_nb.notebook.render import read_executed, render_notebook, require_finished  # slow to import

    executed = read_executed(notebook)
    page = out or notebook.with_suffix(".html")
    require_finished(executed)
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{page} is not the name of a page. Give one that ends in .html.")
    page.parent.mkdir(parents=True, exist_ok=True)
    write_text(page, render_notebook(executed, notebook.stem))
    click.echo(f"Report: {page.absolute()}")


@main.command()
@click.argument("folders", nargs=-1, required=True, metavar="[NAME=]FOLDER...")
@click.option("--focus", default="", help="The model to judge; by default the one that the reports judge.")
@click.option("--metric", "metrics", multiple=True, help="A metric of the main table. Repeat it, or write a,b.")
@click.option("--spread", type=click.Choice(["sd", "interval"]), default="sd", show_default=True)
@click.option("--title", default="")
@click.option("--digits", type=click.IntRange(1, 10), help="The number of decimals in the tables.")
@click.option("--out", type=click.Path(path_type=Path), default="reports/compare", show_default=True)
def compare(
    folders: tuple[str, ...],
    focus: str,
    metrics: tuple[str, ...],
    spread: str,
    title: str,
    digits: int | None,
    out: Path,
) -> None:
    """Make the main table and one conclusion from several reports, or from a batch's folder."""
    pairs = [("", each) if Path(each).exists() else each.partition("=")[::2] for each in folders]
    studies: Any = folders
    if any(name and folder for name, folder in pairs):
        studies = {name or Path(folder).name: folder or name for name, folder in pairs}
        if len(studies) < len(folders):
            raise InputError("Two folders have the same name. Give each its own, as NAME=FOLDER.")
    chosen = [metric.strip() for each in metrics for metric in each.split(",")]
    paper = across(studies, focus=focus, metrics=chosen, spread=spread, title=title, digits=digits)
    paper.save(out)
    _say(f"{paper.conclusion()!r}\nReport: {out.absolute() / PAGE}")


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), required=True, help="The folder for the new report.")
@click.option("--ids/--no-ids", help="Keep any ids of users and items that the outcomes hold.")
@click.option("--compact", is_flag=True, help="Leave the top lists out, and hold click probabilities to 16 bits.")
def redraw(folder: Path, out: Path, ids: bool, compact: bool) -> None:
    """Draw a report, or a batch's reports, again from the outcomes, with today's test. It needs no data."""
    from receval_nb.notebook.batch_runner import write_index  # papermill is slow to import
    from receval_nb.report.saved.kept import batch_about

    entries = [] if stored_results(folder) else reports_in(folder)
    places = {entry: out / entry.name for entry in entries} or {folder: out}
    title = batch_title(folder) if entries else None
    about = batch_about(folder) if entries else ""
    if entries and not is_page(out / INDEX):  # each report links to it
        require_room_for_index(out)
        out.mkdir(parents=True, exist_ok=True)
        write_index(out, title, [])
    for old, new in places.items():
        reopen(old).save(new, ids=ids and has_ids(stored_results(old)), compact=compact)
    write_index(out, title, list(places.values()), about, compared=True)
    click.echo(f"Report: {out.absolute() / (INDEX if entries else PAGE)}")


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def verify(folder: Path) -> None:
    """Recompute the numbers of a report, or of a batch's reports, and check their files. It needs no data or torch."""
    click.echo(verification.verify(folder))


@main.command()
@click.argument("cache", type=click.Path(file_okay=False, path_type=Path), default="data/cache")
def history(cache: Path) -> None:
    """List each version of a model that was run with a cache, with the settings that tell it from the others."""
    table = read_history(cache)

    def telling(row: Any) -> str:
        alike = table["settings"][[each.keys() == row.settings.keys() for each in table["settings"]]]
        return ", ".join(f"{k}={v}" for k, v in row.settings.items() if any(each[k] != v for each in alike))

    shown = table.assign(settings=[telling(row) for row in table.itertuples()]).round({"validation": 4, "seconds": 1})
    click.echo(shown.to_string(na_rep="") if len(table) else f"Nothing has been run with {cache}.")


@main.command("check-table")
@click.argument("table", type=click.Path(exists=True, dir_okay=False, allow_dash=True, path_type=Path))
def check_table(table: Path) -> None:
    """Check whether each row of a paper's Recall, HR, NDCG and MRR can come from any ranks.

    TABLE is a file of LaTeX, Markdown or CSV, or a workbook. Give - to paste the table's text.
    """
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as left_out:
        rows = table_check.check_table(sys.stdin.read() + "\n" if str(table) == "-" else table)
    verdicts = rows["is_possible"].map({True: "possible", False: "impossible"}).fillna("not checked")
    shown = rows.drop(columns=["is_possible", "error"]).assign(verdict=verdicts, error=rows["error"])
    click.echo(shown.to_string(index=False, na_rep="", float_format="{:.6f}".format))
    click.echo(table_check.ASSUMPTION)
    click.echo(
        f"Impossible: {(verdicts == 'impossible').sum()} of {count(rows['is_possible'].count(), 'checked row')}."
    )
    if unchecked := rows["is_possible"].isna().sum():
        click.echo(f"Not checked, for having fewer than two scores: {count(unchecked, 'row')}.")
    for warning in left_out or ():
        click.echo(warning.message)


@main.command()
@click.argument("name")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="By default data/<name>.")
@click.option("--mirror", metavar="URL", help="Another address that holds the publisher's files.")
def fetch(name: str, out: Path | None, mirror: str | None) -> None:
    """Download a dataset, show its terms of use, and check it."""
    folder = downloads.fetch(name, out, mirror=mirror, say=click.echo)
    click.echo(f"{name} is in {folder}.")


def _once(pairs: tuple[tuple[str, Any], ...]) -> dict[str, Any]:
    names = [name for name, _ in pairs]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"The parameter {twice[0]} is given twice. Give it once; a list is written a,b.")
    return dict(pairs)


def _run(target: str, given: Mapping[str, Any], out: Path | None, kernel: Kernel, only: tuple[str, ...] = ()) -> None:
    # Where JupyterLab is installed, jsonschema spends a second on this parser of addresses, which no notebook needs.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    from receval_nb.notebook.batch_runner import run_plan  # slow to import

    gc.freeze()  # or Python would search the libraries' objects for garbage, during the run and on its way out
    planned = plan(target, given, out)
    for name in only:
        require_choice("--only", name, [entry.name for entry in planned.entries])
    chosen = [entry for entry in planned.entries if entry.name in only or not only]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    statuses = run_plan(planned, chosen, kernel=kernel, say=lambda line: click.echo(line, err=True))
    for status in statuses:
        if status.summary:
            _say(status.summary)
        for row in status.checklist:
            _say(f"  {line_of(row)}")
        for warning in status.warnings:
            _say(f"  Warning: {warning}")
    if planned.title is not None or statuses[0].state != "failed":
        click.echo(f"Report: {planned.folder / (PAGE if planned.title is None else INDEX)}")
    if unfinished := [status.name for status in statuses if status.state != "finished"]:
        raise click.ClickException(f"{len(unfinished)} of {len(statuses)} did not finish: {', '.join(unfinished)}.")


def _say(sentence: str) -> None:
    """Print a report's sentence, with a minus sign that every terminal has."""
    click.echo(sentence.replace("−", "-"))
