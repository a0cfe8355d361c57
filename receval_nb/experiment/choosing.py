"""The few settings that the `standard` preset leaves to validation, chosen once for a dataset."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from receval_nb.common.words import listing
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.io.files import content_hash
from receval_nb.metrics.records import direction
from receval_nb.models.names import Contender, is_named_after
from receval_nb.protocols.split import Split


def blind(split: Split) -> Split:
    """With the validation part in the test part's place, so that nothing that follows can see the test part."""
    study = replace(split.study, fingerprint=content_hash(split.fingerprint, "validation"))
    return replace(split, test=split.validation, study=study)


def chosen(
    split: Split, contenders: Mapping[str, Contender], seed: int, runner_for: Callable[..., Runner]
) -> dict[str, Contender]:
    """Each open model is fitted under one seed with each of its `choices()`. The store keeps the winner's fit.

    An ablation takes its model's choice, and a grid's cell that of its row's first, so that they differ in no more.
    """
    unsettled = {name: each for name, each in contenders.items() if _choices(each) and len(split.validation)}
    leaders = {name: _leader(name, unsettled) for name in unsettled}
    trials = {
        (name, number): Contender(unsettled[name].model.configured({}, options))
        for name in dict.fromkeys(leaders.values())
        for number, options in enumerate(_choices(unsettled[name]))
    }
    if not trials:
        return dict(contenders)
    labels = {(name, number): f"{name}, choice {number + 1}" for name, number in trials}
    runner = runner_for(blind(split), {labels[key]: trial for key, trial in trials.items()}, [seed])
    runner.run([condition := Condition("", runner.split, list(labels.values()))])
    results = runner.results(runner.split, condition.models, runner.failures([condition]))
    metric = results.primary
    scores = {key: results.values(label, metric).mean() for key, label in labels.items() if label in results.models}
    settled = {}
    for name, leader in leaders.items():
        options = _choices(unsettled[leader])
        tried = {number: score for (owner, number), score in scores.items() if owner == leader}
        best = max(tried, key=lambda number: direction(metric) * tried[number], default=0)
        said = listing(f"{_words(options[number])} ({score:.4f})" for number, score in tried.items()) if tried else ""
        own = unsettled[name].model
        settled[name] = unsettled[name]._replace(
            model=own.configured({}, {key: value for key, value in options[best].items() if key in own.choices()[0]}),
            choice=said and f"For {leader}, validation chose {_words(options[best])} among {said}.",
        )
    return {**contenders, **settled}


def _choices(contender: Contender) -> list[Mapping[str, object]]:
    return list(contender.model.choices()) if hasattr(contender.model, "configured") else []


def _leader(name: str, unsettled: Mapping[str, Contender]) -> str:
    own = unsettled[name]
    for other, each in unsettled.items():
        same_row = own.cell and each.cell and own.cell[0] == each.cell[0]
        is_base = own.variant_of == other if own.variant_of else is_named_after(name, other)
        if same_row or is_base:
            return other
    return name


def _words(options: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in options.items())
