"""Running the same models again under other protocols, or with placebo inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.dataset import Dataset
from receval_nb.evaluation.runner import Runner
from receval_nb.protocols.click import Click
from receval_nb.protocols.next_item import NextItem
from receval_nb.protocols.placebo import PLACEBOS, obstacle, placebo
from receval_nb.protocols.split import Split
from receval_nb.results import Placebos, Robustness

OWN = "as reported"
_SAMPLED = 100
_WEIGHTS = {"rows": "gAUC by rows", "positives": "gAUC by clicks", "equal": "unweighted gAUC"}


def robustness(
    data: Dataset,
    split: Split,
    models: Any,
    *,
    protocols: Mapping[str, Mapping[str, Any]] | None = None,
    **options: Any,
) -> Robustness:
    """The models under the split's protocol, and under others that each change one choice.

    `data` is what was split. `protocols` replaces the usual others: `{"name": {"option": value}}`.
    `only` names the models to run, and the other options are `evaluate`'s. A model is trained once for each
    distinct set of training data. The split's own runs go to the cache: call this before `evaluate`.
    """
    runner, protocol = Runner(split, models, **options), split.protocol
    assert isinstance(protocol, NextItem | Click)
    if protocol.split(data).fingerprint != split.fingerprint:
        raise InputError("The split was not made from this data. Pass the Dataset that was split.")
    splits, skipped = {OWN: split}, {}
    for name, changes in (_usual(split) if protocols is None else protocols).items():
        if name == OWN or not isinstance(changes, Mapping):
            raise InputError(
                f"Give each protocol a name other than {OWN!r} and its changes: {{'late': {{'holdout': 'time'}}}}."
            )
        for option in changes:
            require_choice("A protocol's option", option, [field.name for field in fields(protocol)])
        try:
            other = protocol.but(**changes).split(data)
        except InputError as error:
            if protocols is not None:
                raise
            skipped[name] = str(error).split(". ")[0].rstrip(".")
            continue
        if other.fingerprint == split.fingerprint and protocols is None:
            skipped[name] = "it gives the same split"
        else:
            splits[name] = other
    results = runner.run(splits)
    if isinstance(protocol, Click) and protocols is None:
        results |= {name: results[OWN].measured(primary="gauc", gauc_weights=each) for each, name in _WEIGHTS.items()}
    return Robustness(results, skipped)


def _usual(split: Split) -> dict[str, dict[str, Any]]:
    protocol, others = split.protocol, dict[str, dict[str, Any]]()
    if isinstance(protocol, NextItem):
        if protocol.negatives:
            others["full ranking"] = {"negatives": None, "sampling": "uniform"}
        else:
            others[f"{_SAMPLED} sampled negatives"] = {"negatives": _SAMPLED}
        others["seen items shown" if protocol.hide_seen else "seen items hidden"] = {
            "hide_seen": not protocol.hide_seen
        }
    if protocol.holdout == "time":
        others["leave one out"] = {"holdout": "last", "test_share": 0, "validation_share": 0}
    else:
        shares = {name: getattr(protocol, name) or 0.1 for name in ("test_share", "validation_share")}
        others["global time"] = {"holdout": "time", **shares}
    names = {"shuffle": "ties shuffled", "file": "ties in file order", "group": "ties grouped"}
    return others | {name: {"ties": ties} for ties, name in names.items() if ties != protocol.ties}


def placebos(split: Split, models: Any, *, kinds: Iterable[str] | None = None, **options: Any) -> Placebos:
    """The models with real inputs, and with one signal destroyed: "order", "gaps" or "friends".

    By default, all kinds that the data allows. Only "friends" changes the training data. `only` names the models
    to run, and the other options are `evaluate`'s. The real runs go to the cache: call this before `evaluate`.
    """
    runner, skipped = Runner(split, models, **options), {}
    if kinds is None:
        skipped = {PLACEBOS[kind]: why for kind in PLACEBOS if (why := obstacle(split, kind))}
        kinds = [kind for kind in PLACEBOS if not obstacle(split, kind)]
    others = {kind: placebo(split, kind) for kind in ([kinds] if isinstance(kinds, str) else kinds)}
    if not others:
        raise InputError(f"kinds is empty. Leave it out, or choose from: {', '.join(PLACEBOS)}.")
    return Placebos(runner.run({OWN: split} | {PLACEBOS[kind]: other for kind, other in others.items()}), skipped)
