"""The methods: as the page's section, and as LaTeX with the BibTeX that it cites."""

from collections.abc import Iterator, Sequence

from receval_nb.common.references import entries_in, reference
from receval_nb.common.words import count, listing
from receval_nb.datasets.catalog import DEMO, PUBLISHERS
from receval_nb.metrics.definitions import record
from receval_nb.protocols.interface import ModelInfo
from receval_nb.report.latex import escape_latex
from receval_nb.report.request import Request
from receval_nb.report.section import Cited, Section
from receval_nb.report.sections.tuning import chosen_settings, tuning_in_words
from receval_nb.results import Results
from receval_nb.results.labels import column_name, model_departures, model_summary, name_of, names_of, reconstructions

#: Pieces of text, some of which may be `Cited`.
Paragraph = Sequence[str]


def methods_section(request: Request) -> Section:
    paragraphs = [[protocol_of(request.results)], *paragraphs_of(request)]
    return Section("methods", "Methods", ["".join(paragraph) for paragraph in paragraphs])


def methods_files(request: Request) -> dict[str, str]:
    results = request.results
    paragraphs = [list(opening_of(results)), [protocol_of(results), *sources_of(results)], *paragraphs_of(request)]
    return as_files(paragraphs)


def as_files(paragraphs: Sequence[Paragraph]) -> dict[str, str]:
    """Return the paragraphs as LaTeX, and the BibTeX that they cite."""
    cited: dict[str, str] = {}

    def in_latex(piece: str) -> str:
        entries = entries_in(piece.citation) if isinstance(piece, Cited) else {}
        cited.update(entries)
        return escape_latex(piece) + (rf"~\cite{{{','.join(entries)}}}" if entries else "")

    text = "\n\n".join("".join(map(in_latex, paragraph)) for paragraph in paragraphs)
    return {"methods/methods.tex": text + "\n", "methods/references.bib": "\n\n".join(cited.values()) + "\n"}


def paragraphs_of(request: Request) -> list[Paragraph]:
    results = request.results
    paragraphs = [[_seeds_and_lengths(results)], [_what_models_are(results)], list(_statistics(request))]
    paragraphs += [[text] for text in (*tuning_in_words(results), chosen_settings(results))]
    return [paragraph for paragraph in paragraphs if any(paragraph)]


def opening_of(results: Results) -> Iterator[str]:
    yield "We evaluate "
    for place, model in enumerate(results.models):
        if place:
            yield " and " if model == results.models[-1] else ", "
        yield Cited(name_of(results, model), results.of(model)[0].info.citation)
    publisher = PUBLISHERS.get(
        "movielens" if results.study.origin.publisher == DEMO else results.study.origin.publisher
    )
    yield Cited(f" on {results.study.title}", reference(publisher.citation) if publisher and publisher.citation else "")
    yield f".{reconstructions(results, results.models)}"


def protocol_of(results: Results) -> str:
    study = results.study
    data = ["The data is simulated."] if study.origin.simulated else []
    if study.is_validation:
        data.append("All scores here are on the validation part; the test part was not read.")
    data += [f"Only {kept[0].lower()}{kept[1:]} are kept." for kept in study.origin.selection]
    return " ".join([*data, study.design, study.measures.describe()])


def sources_of(results: Results) -> Iterator[str]:
    metrics = map(record, results.study.measures.families)
    topics = {metric.label: metric.citation for metric in metrics if metric.citation}
    for topic, key in (topics | ({"sampled metrics": "krichene2020"} if results.study.sampled else {})).items():
        yield Cited(f" On {topic}, see", reference(key))
        yield "."


def _seeds_and_lengths(results: Results) -> str:
    """Say which models ran, with how many seeds, and how the networks were set."""
    by_seeds: dict[str, list[str]] = {}
    by_settings: dict[str, list[str]] = {}
    for model in results.models:
        runs = results.of(model)
        by_seeds.setdefault("no seed" if runs[0].deterministic else count(len(runs), "seed"), []).append(model)
        if runs[0].preset and {"length", "epochs"} <= set(runs[0].settings):
            own = runs[0].settings
            loss = f" with the loss {str(own['loss']).replace('_', ' ')}" if "loss" in own else ""
            epochs = count(int(own["epochs"]), "epoch")
            settings = f"width {own.get('width')}, up to {epochs}{loss}, and the last {own['length']} events"
            by_settings.setdefault(settings, []).append(model)
    groups = [
        f"{listing(name_of(results, each) for each in models)}, with {seeds}" for seeds, models in by_seeds.items()
    ]
    networks = [f"{names_of(results, models)} had {settings} at most." for settings, models in by_settings.items()]
    text = " ".join([f"The models are {'; and '.join(groups)}.", *networks])
    helped = [model for model in results.models if results.of(model)[0].needs_known_user]
    if helped and results.study.facts.get("cold_users"):
        text += f" For {names_of(results, helped)}, users without a training event are answered by popularity."
    return text


def _what_models_are(results: Results) -> str:
    """Say what each ablation changes, and how other models depart from their sources: once for a grid's row."""
    ablations = []
    sharing: dict[ModelInfo, list[str]] = {}
    for model in results.models:
        run, departures = results.of(model)[0], model_departures(results, model)
        if run.variant_of in results.models:
            ablations += [f"{name_of(results, model)}:", model_summary(results, model), *departures]
        elif departures:
            sharing.setdefault(ModelInfo(run.info.name, "", run.info.summary, departures), []).append(model)
    sentences = []
    for info, models in sharing.items():
        shown = name_of(results, models[0])
        subject = info.name or shown if len(models) > 1 else shown
        if info.name and not subject.startswith(info.name):
            subject += f", which is {info.name}"
        sentences += [f"{subject}:", info.summary, *info.departures]
    return " ".join(filter(None, sentences + ablations))


def _statistics(request: Request) -> Iterator[str]:
    results = request.results
    primary = record(results.primary)
    usual = f"{primary.margin:.0%} of the baseline's score" if primary.relative else f"{primary.margin:g}"
    yield Cited("Intervals and two-sided tests follow Banerjee's rule", reference("banerjee1961"))
    yield (
        ": the variances over users and over each model's seeds are each weighted by their own quantile of Student's "
        "t. Seeds are paired within a grid, and between a network and its ablations. Where few users differ, an "
        "interval reaches at least 3 over the number of users, and none is narrower than the paired t-test's. A random "
        "model with one seed gets no verdict. An interval covers the choice of users and seeds, but not other periods "
        "or other datasets. "
    )
    baseline = name_of(results, request.baseline)
    compared = f"Each model is compared with {baseline}"
    if request.focus:
        focus = name_of(results, request.focus)
        compared = f"{focus} is compared with each rival. Each other model is compared with {baseline}"
    yield Cited(f"{compared}, with Holm's correction", reference("holm1979"))
    yield " over the models on each metric. A model is better or worse if the adjusted p is under 0.05, and "
    yield Cited("equivalent if two one-sided tests", reference("schuirmann1987"))
    yield f", adjusted the same way, put the difference within {usual if request.margin is None else request.margin}."
    if request.is_on_column:
        yield (
            f" The primary claim compares one column of the grid with {column_name(results, request.reference)}"
            ", on the mean over the rows"
        )
        yield (
            ". It was named beforehand, so it needs no correction."
            if request.is_column_named
            else ", with Holm's correction over the columns."
        )
    elif not request.focus and len(results.models) > 2:
        yield " No model was named beforehand, so the test of the best against the second is corrected for all pairs."
    if request.focus:
        yield f" The primary claim, that {name_of(results, request.focus)} is better than every rival, "
        yield Cited("holds only if each single test rejects", reference("berger1982"))
        if request.is_focus_late:
            yield ". That model was chosen after the run, so its p, the largest of theirs, is corrected for all pairs."
        else:
            yield ". That model was named beforehand, so its p, the largest of theirs, needs no correction."
