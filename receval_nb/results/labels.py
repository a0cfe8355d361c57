"""The names that a page gives to models, metrics and options. Files use a model's key, and pages its published name."""

import re
from collections.abc import Iterable

from receval_nb.common.words import listing, several
from receval_nb.metrics.definitions import label
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.options import options_of
from receval_nb.results import Results
from receval_nb.results.run import Run

ENCODINGS = {"none": "no encoding", "naive": "learned position", "rope": "RoPE", "cope": "CoPE", "cape": "CAPE"}


_ENCODING_MEANINGS = {
    "none": "with nothing that tells it an item's position",
    "naive": "with a learned vector for each position",
    "rope": "with positions as rotations of its queries and keys",
    "cope": "with positions that count only the similar items in between",
    "cape": "with positions that count only the dissimilar items in between",
}
#: The options of both protocols. A study of outside predictions has a "name" in their place.
PROTOCOL_OPTIONS = {**options_of(Click), **options_of(NextItem)}


def _published(name: str, run: Run) -> str:
    """Return the name with the model's published one in the place of its key: "STEN (no time)" for "sten (no time)"."""
    if run.info.name and run.key and re.match(rf"{re.escape(run.key)}($|[ (\[{{])", name):
        return f"{run.info.name} {name.removeprefix(run.key).strip()}".strip()
    return name


def name_of(results: Results, model: str) -> str:
    """Return a model's name on the page. Where two would share one, each keeps its key."""
    name = _name(results, model)
    return model if any(other != model and _name(results, other) == name for other in results.models) else name


def side_name(results: Results, side: str) -> str:
    """Return the name of one side of a comparison: a model, or a grid's column."""
    if side not in results.models and side in results.grid_columns:
        return column_name(results, side)
    return name_of(results, side)


def model_summary(results: Results, model: str) -> str:
    """Return a sentence that says what the model is."""
    run = results.of(model)[0]
    if run.variant_of in results.models:
        return f"It is {name_of(results, run.variant_of)} {_change_in(run, results.of(run.variant_of)[0])}."
    if run.info.summary:
        summary = run.info.summary
    elif run.is_outside:
        summary = "It was trained outside the kit, which scored its predictions; the authors have not said what it is."
    else:
        summary = "The authors have not said what it is."
    if run.info.summary and run.settings.get("content") in (True, "True"):
        summary += " Its item vectors also hold the items' attributes or features."
    if model in results.cells and (encoding := _ENCODING_MEANINGS.get(results.cells[model][1])):
        summary = f"{summary.rstrip('.')}, {encoding}."
    return summary


def model_departures(results: Results, model: str) -> list[str]:
    """Return how a model departs from its source. An ablation does not repeat what holds for its whole model."""
    run = results.of(model)[0]
    of_whole = results.of(run.variant_of)[0].info.departures if run.variant_of in results.models else ()
    return [sentence for sentence in run.info.departures if sentence not in of_whole]


def _change_in(variant: Run, whole: Run) -> str:
    """Say how an ablation's settings differ from those of the whole model."""
    changed = {option: value for option, value in variant.settings.items() if whole.settings.get(option) != value}
    parts = {"content": "the items' attributes and features", **whole.info.parts}
    changes = [
        f"{'with' if value else 'without'} {parts[option]}" if option in parts else f"with {option}={value}"
        for option, value in changed.items()
    ]
    return listing(changes) if changes and variant.key == whole.key else "as its authors have varied it"


def glossary(results: Results) -> dict[str, tuple[str, str]]:
    """Map each name on the page to the HTML id of its row in the table of models, and to its summary."""
    entries = {}
    for number, model in enumerate(results.models):
        entry = f"model-{number}", model_summary(results, model)
        entries[name_of(results, model)] = entry
        if model in results.cells:
            row, column = results.cells[model]
            entries.setdefault(row_name(results, row), (entry[0], results.of(model)[0].info.summary or entry[1]))
            if meaning := _ENCODING_MEANINGS.get(column):
                entries.setdefault(column_name(results, column), (entry[0], f"The network {meaning}."))
    return entries


def option_in_words(option: str) -> str:
    if option in PROTOCOL_OPTIONS:
        return PROTOCOL_OPTIONS[option].label
    return "who made the split" if option == "name" else option.replace("_", " ")


def group_name(group: object) -> str:
    return {"True": "yes", "False": "no"}.get(str(group), str(group))


def names_of(results: Results, models: Iterable[str]) -> str:
    return several((name_of(results, model) for model in models), "model")


def _name(results: Results, model: str) -> str:
    if model in results.models and (label := results.of(model)[0].shown_as):
        return label
    if model not in results.cells:
        return _published(model, results.of(model)[0]) if model in results.models else model
    row, column = results.cells[model]
    return f"{row_name(results, row)} + {column_name(results, column)}"


def is_of_encodings(results: Results) -> bool:
    """Whether a grid's columns are position encodings."""
    return any(column in ENCODINGS for _, column in results.cells.values())


def row_word(results: Results) -> str:
    return "backbone" if is_of_encodings(results) else "row"


def column_name(results: Results, column: str) -> str:
    return ENCODINGS.get(column) or _published(column, _run_in(results, column))


def row_name(results: Results, row: str) -> str:
    """Return a row's name. One that is an option's value, such as `blocks=2`, is named after its network too."""
    run = _run_in(results, row)
    is_option = option_of(row) and run.key and run.key != results.cells[run.model][1]
    return f"{run.info.name or run.key} ({row})" if is_option else _published(row, run)


def option_of(row_or_column: str) -> tuple[str, str] | None:
    """Return the option and its value, if that is what a grid's row or column stands for: its key is `option=value`."""
    found = re.fullmatch(r"(\w+)=(\S+)", row_or_column)
    return found and (found[1], found[2])


def _run_in(results: Results, row_or_column: str) -> Run:
    return next(run for run in results.runs if row_or_column in results.cells.get(run.model, ()))


def metric_name(results: Results, metric: str) -> str:
    name = ("sampled " if results.study.sampled else "") + label(metric)
    return f"{name} (time known)" if results.study.knows_target_time else name


def on_stage(results: Results, label: str) -> str:
    """Return a figure's label, which says so if its numbers are on validation data."""
    return f"{label} (validation)" if results.study.is_validation else label


def name_with_status(results: Results, model: str) -> str:
    return name_of(results, model) + (" (a reconstruction)" if results.of(model)[0].reconstruction else "")


def reconstructions(results: Results, models: Iterable[str]) -> str:
    """Return the end of a caption that names the reconstructions, so that a table says so wherever it is pasted."""
    rebuilt = [model for model in dict.fromkeys(models) if results.of(model)[0].reconstruction]
    names = [
        row_name(results, results.cells[model][0]) if model in results.cells else name_of(results, model)
        for model in rebuilt
    ]
    names = list(dict.fromkeys(names))
    if len(names) > 2 and set(rebuilt[1:]) <= set(results.variants(rebuilt[0])):
        names = [names[0], "its variants"]
    predicate = "is a reconstruction" if len(names) == 1 else "are reconstructions"
    return f" {listing(names)} {predicate}, not the authors' own code." if names else ""
