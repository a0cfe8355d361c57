"""What each artefact of a split is worth to a model that learns nothing else. docs/checks.md lists them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from receval_nb.common.arrays import scramble
from receval_nb.experiment.choosing import Candidate, RunnerFor, best_trial, try_on_validation
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.io.files import content_hash
from receval_nb.metrics.definitions import record
from receval_nb.models.counting import Markov, OwnHistory, Popularity, RecentPopularity
from receval_nb.models.lookup import Contender
from receval_nb.models.shortcut_probes import (
    LeastPopular,
    NextId,
    PopularityOnBothSides,
    RulesByTime,
    UnderMinimum,
    are_numbered,
)
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.split import Split
from receval_nb.results import Results, Shortcuts
from receval_nb.store.store import Store

#: Users are sampled so that a model gives about this many scores, for a number of queries in this range.
_SCORES = 70_000_000
_QUERIES = range(500, 100_000)
_HALF_LIVES = (1 / 256, 1 / 64, 1 / 16)


class Probe(NamedTuple):
    """Each side's settings, of which validation chooses one. On a tie, the first wins."""

    honest: Sequence[Any]
    exploiting: Sequence[Any]
    #: How many times the usual number of test queries it gets, as it scores few items for each.
    reach: int = 1


def measure(split: Split, store: Store | None) -> Shortcuts:
    found = {name: make(split) for name, make in PROBES.items()}
    probes = {name: probe for name, probe in found.items() if isinstance(probe, Probe)}
    skipped = {name: why for name, why in found.items() if isinstance(why, str)}
    first = split.for_choosing
    if not len(first.validation):
        return Shortcuts({}, dict.fromkeys(probes, "there is no validation part to choose settings on") | skipped)
    if record(split.study.measures.primary).direction < 0:  # counts are no probabilities
        measures = replace(split.study.measures, primary="auc")
        split, first = (replace(each, study=replace(each.study, measures=measures)) for each in (split, first))
    runner_for = partial(Runner, store=store, progress=False, listed=False)
    candidates = {repr(model): model for probe in probes.values() for model in (*probe.honest, *probe.exploiting)}
    sampled = replace(first, validation=_sample(first.validation))
    trials = try_on_validation(
        sampled, {name: Candidate({"model": name}, Contender(model)) for name, model in candidates.items()}, runner_for
    )
    chosen = {
        name: {
            side: best_trial([trials[repr(model)] for model in models], split).options["model"]
            for side, models in (("honest", probe.honest), ("exploiting", probe.exploiting))
        }
        for name, probe in probes.items()
    }
    tested = {}
    for reach in {probe.reach for probe in probes.values()}:
        winners = [model for name, pair in chosen.items() if probes[name].reach == reach for model in pair.values()]
        tested[reach] = _score_on_sample(
            split, {name: Contender(candidates[name]) for name in winners}, runner_for, reach
        )

    def as_results(name: str) -> Results:
        own = tested[probes[name].reach]
        runs = [replace(own.of(model)[0], model=side) for side, model in chosen[name].items()]
        return Results(own.study, own.users, own.user_ids, runs)

    return Shortcuts({name: as_results(name) for name in chosen}, skipped)


def _future(split: Split) -> Probe | str:
    if split.train.time_unit == "position":
        return "the data has no times"
    if not split.facts["most_later_training_events"]:
        return "no training event is later than a test target"
    return Probe(_windows(RecentPopularity), _windows(PopularityOnBothSides))


def _future_with_rules(split: Split) -> Probe | str:
    """The future can be worth more to a model that already knows what suits the user."""
    if isinstance(obstacle := _future(split), str):
        return obstacle
    if split.train.task == "click":
        return "sequential rules are a ranking model"
    honest, exploiting = (
        [RulesByTime(), *(RulesByTime(half_life=each, both_sides=both) for each in _HALF_LIVES[1:])]
        for both in (False, True)
    )
    return Probe(honest, exploiting, reach=10)


def _next_id(split: Split) -> Probe | str:
    train = split.train
    orders = {"users": are_numbered(train.user_ids), "times": train.time_unit != "position"}
    if not are_numbered(train.item_ids) or not any(orders.values()):
        return "the ids are not numbers"
    guessing = [NextId(by, ahead) for by, applies in orders.items() if applies for ahead in (1, 3)]
    return Probe([Markov()], [Markov(), *guessing])


def _deficit(split: Split) -> Probe | str:
    counts = np.bincount(split.train.items, minlength=split.train.n_items)
    minimum = max(split.protocol.min_item_events or 1, 1)
    if counts.min() >= minimum:
        return "every item meets the filter's minimum in training"
    # One held-out event stands for this many in training.
    typical = len(split.train.items) / max(len(split.data.items) - len(split.train.items), 1)
    weights = (typical, 4 * typical, float(counts.max()))
    honest = (
        [Popularity(), LeastPopular()] if _by_popularity(split) else [Popularity()]
    )  # that is the negatives' artefact
    return Probe(honest, [*honest, *(UnderMinimum(minimum, weight) for weight in weights)])


def _negatives(split: Split) -> Probe | str:
    if not split.protocol.negatives and not split.study.sampled:
        return "no negatives are sampled"
    if _by_popularity(split):
        return Probe([Popularity()], [Popularity(), LeastPopular()])
    if split.train.task == "click" and split.train.time_unit != "position":
        return Probe([Popularity()], _windows(PopularityOnBothSides))
    return "uniform negatives give away only popularity, which is an honest model"


def _by_popularity(split: Split) -> bool:
    """A published file's negatives may have been drawn so."""
    return split.study.protocol["sampling"] == "popularity" or bool(split.study.protocol.get("candidates"))


def _spared(split: Split) -> Probe | str:
    """Sampled clicks spare repeats too: a negative is never one of the user's items."""
    sampled_clicks = split.train.task == "click" and split.protocol.negatives and split.facts["repeated_targets"]
    if not sampled_clicks and (split.test.spared is None or not split.test.spared.any()):
        return "no repeated target is spared"
    return Probe([Popularity()], [OwnHistory()])


PROBES: dict[str, Callable[[Split], Probe | str]] = {
    "other users' future": _future,
    "other users' future, with sequential rules": _future_with_rules,
    "the next unused item id": _next_id,
    "the filter's deficit": _deficit,
    "the negatives' distribution": _negatives,
    "spared repeats": _spared,
}


def _windows(kind: type) -> list[Any]:
    return [Popularity(), *(kind(half_life=half_life) for half_life in _HALF_LIVES)]


def _sample(part: HeldOut, reach: int = 1) -> HeldOut:
    """Return the queries of some users, chosen by a hash. They come in order of time, which lets them share work."""
    queries = part.queries
    width = queries.n_items if queries.candidates is None else queries.candidates.shape[1]
    wanted = int(np.clip(reach * _SCORES // width, _QUERIES.start, _QUERIES.stop))
    luck = scramble(queries.users)
    rows = np.flatnonzero(luck <= np.sort(luck)[min(wanted, len(luck)) - 1])
    return part.select(rows[np.argsort(queries.times[rows], kind="stable")])


def _score_on_sample(split: Split, contenders: dict[str, Contender], runner_for: RunnerFor, reach: int) -> Results:
    part = _sample(split.test, reach)
    study = replace(split.study, fingerprint=content_hash(split.fingerprint, "test", part.queries.users))
    sampled = replace(split, test=part, study=study)
    runner = runner_for(sampled, contenders, [0])
    runner.run([Condition("", sampled, list(contenders))])
    runner.raise_first_error()
    return runner.results(sampled, list(contenders), [])
