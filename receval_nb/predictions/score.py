"""Scoring predictions that were made elsewhere."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Ragged
from receval_nb.common.cautions import SAME_SEEDS, Caution
from receval_nb.common.errors import DataWarning, InputError, raise_all, require_choice, require_flag
from receval_nb.common.option_types import Names, Takes
from receval_nb.common.versions import revision, versions
from receval_nb.io.formats import Tabular
from receval_nb.io.table import InputTable
from receval_nb.io.table_spec import described, is_described
from receval_nb.predictions.by_position import BY_POSITION, has_ids, with_ids
from receval_nb.predictions.generated_lists import ListRules
from receval_nb.predictions.matching import MatchedRows
from receval_nb.predictions.prediction_files import read_predictions, runs_in
from receval_nb.predictions.truth import Truth, read_truth
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.next_item import SAMPLING_MISLEADS
from receval_nb.results import QueryFeatures, Results
from receval_nb.results.cautions import of_run
from receval_nb.results.run import Run, common_depth


def score(
    truth: Annotated[Fold | Tabular, Takes.PATH],
    predictions: Annotated[Mapping[str, Tabular | Sequence[Tabular]] | Tabular, Takes.PATH],
    *,
    focus: str = "",
    cutoffs: Annotated[Iterable[int] | None, Takes.LIST] = None,
    metric: str = "",
    recipe: str = "",
    gauc_weights: str = "",
    deterministic: Names = (),
    complete: bool = False,
    encoding: str | None = None,
    simulated: bool = False,
    ranks: str = "position",
    gains: str = "binary",
    sampled: bool = False,
    codes: Annotated[Any, Takes.PATH] = None,
    duplicates: str = "refuse",
    invalid: str = "refuse",
) -> Results:
    """Score predictions that were made elsewhere.

    docs/predictions.md describes the files.

    Parameters
    ----------
    truth : Split, path or table
        An exported split's folder, a `Split`, or a table of `user, item`, with `label` for clicks.
    predictions : dict, path or table
        For each model, a table of `user, item, score` (or `rank`), or a list of them, one for each seed. Or one
        table for all, with a `model` column. A `seed` column tells seeds apart. Click scores and ranked lists without
        ids are matched to the truth's rows by position.
    focus : str, optional
        The model that the study is about, named before any score is seen. A report judges it against every rival.
    cutoffs : list of int, optional
        By default they are the split's, limited to what the lists support.
    metric, recipe, gauc_weights : str, optional
        As for the protocols. By default they are the split's.
    deterministic : list of str
        The models that have no seed, so that one file is enough for each.
    complete : bool
        The lists were not cut at some k: the models recommend nothing beyond them.
    encoding : str, optional
        The files' encoding, if it is not recognised.
    simulated : bool
        Marks every report of the results as simulated.
    ranks : {"position", "order"}
        A rank is a position in the whole ranking, from 1, or from 0 if any is 0; or it gives only an order.
    gains : {"binary", "graded"}
        In NDCG, every relevant item gains the same, or its relevance.
    sampled : bool
        The models ranked sampled candidates, and not the catalogue. The report then says so.
    codes : dict or path, optional
        For lists of generated codes: a mapping, or a JSON file, from each item to its code. Items that share one tie.
    duplicates : {"refuse", "first"}
        "first" keeps a repeated item's first place.
    invalid : {"refuse", "miss"}
        "miss" lets an unknown item hold its place and earn nothing.

    Returns
    -------
    Results
        The outcome of each model under each seed, as an experiment gives it.
    """
    if isinstance(predictions, Mapping) and not predictions:
        raise InputError("Give predictions by model, like {'mine': ['seed0.csv', 'seed1.csv'], 'theirs': 'run.csv'}.")
    require_flag("complete", complete)
    require_flag("sampled", sampled)
    require_choice("ranks", ranks, ("position", "order"))
    require_choice("gains", gains, ("binary", "graded"))
    by_model = predictions if isinstance(predictions, Mapping) and not is_described(predictions) else {"": predictions}
    answers = read_truth(truth, encoding=encoding)
    if gains == "graded" and "grade" not in answers.answers:
        raise InputError("gains='graded' needs a truth with a relevance column. Add one, or leave gains unset.")
    fixed = [deterministic] if isinstance(deterministic, str) else list(deterministic)
    tables, faults = _tables(answers, by_model, encoding, has_codes=codes is not None)
    if focus and not faults:
        require_choice("focus", focus, list(tables))
    rules = ListRules.of(codes, duplicates, invalid).for_catalogue(answers)
    runs = _runs(answers, tables, faults, fixed, rules, ranks=ranks, complete=complete, graded=gains == "graded")
    read = [table for own in tables.values() for table in own.values()]
    origin = replace(answers.study.origin, simulated=simulated or answers.study.origin.simulated).adding(
        sources=dict.fromkeys(source for table in read for source in table.sources),
        notes=dict.fromkeys(note for table in read for note in table.notes),
        columns=dict.fromkeys(filter(None, (table.columns_in_words() for table in read))),
        warnings=_doubts(answers, gains, sampled),
    )
    click = answers.study.measures.task == "click"
    if click and cutoffs is not None:
        raise InputError("The truth has labels, so it is scored with click metrics, which take no cutoffs.")
    users, user_ids = pd.factorize((answers.answers if click else answers.queries)["user"])
    usual = answers.study.measures.cutoffs
    depth = common_depth(runs)
    if cutoffs is None and depth is not None and depth < usual[-1]:
        cutoffs = [k for k in usual if k <= depth] or [max(depth, 1)]
        message = f"The prediction lists support only cut-offs up to {depth}, so larger ones are not reported."
        origin = origin.adding(warnings=[Caution(message, question="data")])
    measures = replace(answers.study.measures, gains=gains)
    if answers.has_impressions:
        measures = replace(measures, families=(*measures.families, "impression_auc"))
    study = replace(answers.study, origin=origin, measures=measures)
    if sampled and not click and not study.sampled:
        design = f"{study.design} Metrics are sampled: each model ranked a sample of the items."
        study = replace(study, protocol={**study.protocol, "sampled": True}, design=design)
    fold = truth if isinstance(truth, Fold) else None
    traits = QueryFeatures.of(fold) if fold else None
    results = Results(study, users, pd.Index(user_ids), runs, answers.spared, traits=traits, focus=focus, fold=fold)
    changes = {"cutoffs": cutoffs, "primary": metric, "recipe": recipe, "gauc_weights": gauc_weights}
    results = results.measured(**{name: value for name, value in changes.items() if value is not None and value != ""})
    for model in results.models:
        results.values(model, results.metrics[-1])  # an unsupported cut-off is refused now, not at first use
    for message in dict.fromkeys(f"{run.model}: {warning}" for run in runs for warning in of_run(run)):
        warnings.warn(message, DataWarning, stacklevel=2)
    return results


Tables = dict[str, dict[int, InputTable]]


def _tables(
    truth: Truth, predictions: Mapping[Any, Any], encoding: str | None, *, has_codes: bool
) -> tuple[Tables, list[str]]:
    """Each model's rows by seed, and the faults of the files that could not be read."""
    tables: Tables = {}
    faults = []
    for name, given in predictions.items():
        files = list(given) if isinstance(given, list | tuple) else [given]
        if not files:
            faults.append(f"Model {name!r} has 0 files. Give one per seed.")
        for file in files:
            try:
                found = runs_in(
                    read_predictions(described(file, encoding=encoding), truth, has_codes=has_codes), str(name)
                )
            except InputError as error:
                faults += error.faults
                continue
            for model, by_seed in found.items():
                own = tables.setdefault(model, {})
                for seed, table in by_seed.items():
                    own[max(own, default=-1) + 1 if seed is None or seed in own else seed] = table
    return tables, faults


def lists_in(split: Fold, file: Tabular, length: int) -> Ragged:
    """Return each test query's best items in a file of predictions, less those that the split hides."""
    truth = read_truth(split)
    (by_seed, *_) = runs_in(read_predictions(described(file), truth, has_codes=False), "retriever").values()
    lists = MatchedRows(next(iter(by_seed.values())), truth, ranks="order").visible_lists()
    order = np.argsort(lists.query, kind="stable")
    whole = Ragged.from_lengths(lists.item[order], np.bincount(lists.query, minlength=len(truth.queries)))
    return replace(whole, stop=np.minimum(whole.stop, whole.start + length))


def _runs(
    truth: Truth,
    tables: Tables,
    faults: list[str],
    deterministic: list[str],
    rules: ListRules,
    *,
    ranks: str,
    **options: bool,
) -> list[Run]:
    runs = []
    for name in () if faults else deterministic:
        require_choice("A deterministic model", name, list(tables))
    for name, by_seed in tables.items():
        if name in deterministic and len(by_seed) > 1:
            faults.append(f"Model {name!r} has {len(by_seed)} files or seeds. Give just one if it is deterministic.")
        in_parts = _parts_of_one_run(list(by_seed.values()))
        whole_files = [table.source.sha256 for table in by_seed.values() if "seed" not in table]
        for seed, table in sorted(by_seed.items()):
            try:
                cleaned, counted = rules.apply(table, truth)
                if truth.labelled_rows is not None and not has_ids(table, truth.labelled_rows):
                    cleaned, counted = with_ids(table, truth.labelled_rows), [BY_POSITION]
                elif truth.rows_without_ids is not None:
                    counted = [BY_POSITION, *counted]
                read = MatchedRows(cleaned, truth, ranks=ranks)
            except InputError as error:
                faults += error.faults
                continue
            outcome = read.outcome(**options)
            if whole_files.count(table.source.sha256) > 1:
                read.warnings.append(
                    Caution("two of its files are the same, and are not two seeds.", question="size", kind=SAME_SEEDS)
                )
            runs.append(
                Run(
                    model=name,
                    seed=seed,
                    deterministic=name in deterministic,
                    fingerprint=truth.study.fingerprint,
                    outcome=outcome,
                    description=table.source.name,
                    warnings=(*in_parts, *counted, *read.warnings),
                    is_outside=True,
                    provenance={"versions": versions(), "revision": revision()},
                )
            )
    raise_all(faults)
    return runs


def _parts_of_one_run(tables: list[InputTable]) -> list[Caution]:
    """Warn if the files that were given as seeds each cover other queries."""
    if len({table.name for table in tables}) < 2 or not all("query" in table or "user" in table for table in tables):
        return []
    asked = [set(table.text("query" if "query" in table else "user").unique()) for table in tables]
    if len(set().union(*asked)) < 1.5 * max(map(len, asked)):
        return []
    return [
        Caution(
            f"its {len(tables)} files cover different queries, so they look like parts of one run. As seeds, each "
            "misses the others' queries.",
            "To join them, give one pattern, such as '*.csv' in their folder, in place of the list; "
            "if a query comes in two parts, add duplicates='first'.",
            "data",
        )
    ]


def _doubts(truth: Truth, gains: str, sampled: bool) -> Iterator[str]:
    if gains == "binary" and "grade" in truth.answers and truth.answers["grade"].nunique() > 1:
        fact = "The truth has several grades of relevance, and each counts as 1."
        yield Caution(fact, "To use them, set gains='graded'.", "data")
    if sampled and not truth.study.sampled:
        yield Caution(f"These are sampled metrics. {SAMPLING_MISLEADS}", question="data")
