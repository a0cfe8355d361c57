"""The other splits that the checks score: under other protocols, and with placebo inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, require_choice, require_int
from receval_nb.datasets.dataset import Dataset
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.placebo import PLACEBOS, obstacle, placebo
from receval_nb.protocols.shared_options import TIME_OPTIONS
from receval_nb.protocols.split import Split
from receval_nb.results import Results

OWN = "as reported"
_SAMPLED = 100
_WEIGHTS = {"rows": "gAUC by rows", "positives": "gAUC by clicks", "equal": "unweighted gAUC"}

Protocols = Mapping[str, Mapping[str, Any]] | None


class OtherSplits(NamedTuple):
    splits: dict[str, Split]
    #: Why each of the rest cannot be tried.
    skipped: dict[str, str]


def changed_split(data: Dataset | None, split: Split, changes: Mapping[str, Any]) -> Split:
    if data is None:
        raise InputError("Another protocol needs the data. Give the experiment the Dataset that was split.")
    for option in changes:
        require_choice("A protocol's option", option, [field.name for field in fields(split.protocol)])
    return split.protocol.but(**changes).split(data)


def other_protocols(data: Dataset | None, split: Split, protocols: Protocols) -> OtherSplits:
    if protocols is not None:
        if OWN in protocols or not all(isinstance(changes, Mapping) for changes in protocols.values()):
            raise InputError(
                f"Give each protocol a name other than {OWN!r} and its changes: {{'late': {{'holdout': 'time'}}}}."
            )
        return OtherSplits({name: changed_split(data, split, changes) for name, changes in protocols.items()}, {})
    others = OtherSplits({}, {})
    for name, changes in _usual_protocols(split).items():
        try:
            other = changed_split(data, split, changes)
        except InputError as error:
            others.skipped[name] = Caution.of(error.faults[0]).fact.rstrip(".")
            continue
        if other.fingerprint == split.fingerprint:
            others.skipped[name] = "it gives the same split"
        else:
            others.splits[name] = other
    return others


def period_splits(data: Dataset | None, split: Split, n: int) -> OtherSplits:
    """Return the splits of `n` consecutive test periods. A period that cannot be tested is skipped, with its reason."""
    if data is None:
        raise InputError("Periods need the data. Give the experiment the Dataset that was split.")
    periods = OtherSplits({}, {})
    for number, protocol in enumerate(split.protocol._over_time(data, require_int("The number of periods", n, 1)), 1):
        name = f"Period {number} (from {str(protocol.test_from).partition(' ')[0]})"
        try:
            periods.splits[name] = protocol.split(data)
        except InputError as error:
            periods.skipped[name] = Caution.of(error.faults[0]).fact.rstrip(".")
    if not periods.splits:
        raise InputError(*(f"{name} cannot be tested: {why}." for name, why in periods.skipped.items()))
    return periods


def reweighted(results: Mapping[str, Results], protocols: Protocols) -> dict[str, Results]:
    """The usual other protocols for clicks include each weighting of gAUC, which needs no other split."""
    if protocols is not None or results[OWN].study.measures.task != "click":
        return {}
    return {name: results[OWN].measured(primary="gauc", gauc_weights=each) for each, name in _WEIGHTS.items()}


def _usual_protocols(split: Split) -> dict[str, dict[str, Any]]:
    protocol = split.protocol
    others = dict[str, dict[str, Any]]()
    if isinstance(protocol, NextItem):
        if split.study.sampled:
            others["full ranking"] = {"negatives": None, "candidates": None, "sampling": "uniform"}
        else:
            others[f"{_SAMPLED} sampled negatives"] = {"negatives": _SAMPLED}
        others["seen items shown" if protocol.hide_seen else "seen items hidden"] = {
            "hide_seen": not protocol.hide_seen
        }
    if protocol.holdout == "time":
        others["leave one out"] = {"holdout": "last", "test_share": 0, "validation_share": 0} | dict.fromkeys(
            TIME_OPTIONS
        )
    else:
        shares = {name: getattr(protocol, name) or 0.1 for name in ("test_share", "validation_share")}
        others["global time"] = {"holdout": "time", **shares}
    names = {"shuffle": "ties shuffled", "file": "ties in file order", "group": "ties grouped"}
    return others | {name: {"ties": ties} for ties, name in names.items() if ties != protocol.ties}


def placebo_splits(split: Split, kinds: Iterable[str] | str | None, *, uses_content: bool) -> OtherSplits:
    """By default, all kinds that the data allows; the content is swapped only if a model says that it uses it."""
    skipped = {}
    if kinds is None:
        usual = [kind for kind in PLACEBOS if kind != "content" or uses_content]
        skipped = {PLACEBOS[kind]: why for kind in usual if (why := obstacle(split, kind))}
        kinds = [kind for kind in usual if not obstacle(split, kind)]
    splits = {kind: placebo(split, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds)}
    if not splits:
        raise InputError(f"kinds is empty. Leave it out, or choose from: {', '.join(PLACEBOS)}.")
    return OtherSplits({PLACEBOS[kind]: other for kind, other in splits.items()}, skipped)
