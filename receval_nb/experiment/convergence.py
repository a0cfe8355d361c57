"""Whether a network's training was long enough: one seed trains twice as long, and validation compares them."""

from collections.abc import Sequence

from receval_nb.experiment.choosing import RunnerFor, with_options
from receval_nb.experiment.runner import Condition, Runner
from receval_nb.models.lookup import Contender
from receval_nb.protocols.interface import Configurable
from receval_nb.protocols.split import Split
from receval_nb.results.controls import Convergence

LONGER = "twice as long"


def obstacle(split: Split, model: object) -> str:
    """Return why a model's training cannot be checked, or nothing."""
    if not len(split.for_choosing.validation):
        return "there is no validation part"
    return (
        "" if isinstance(model, Configurable) else "it is not built on rv.nn, so the kit cannot lengthen its training"
    )


def measure(runner: Runner, validation: Split, models: Sequence[str], runner_for: RunnerFor) -> Convergence:
    """`runner` has scored the models' seeds on `validation`, which is the split that `validation_as_test` gives."""
    skipped = {name: why for name in models if (why := obstacle(runner.split, runner.contenders[name].model))}
    longer = {f"{name}, {LONGER}": name for name in models if name not in skipped}
    contenders = {label: _doubled(runner.contenders[name], runner.seeds[name][0]) for label, name in longer.items()}
    own = runner_for(validation, contenders, [0], listed=False)
    own.run([Condition(LONGER, validation, list(longer))])
    results = {}
    for label, name in longer.items():
        failures = [
            *runner.failures([Condition("", validation, [name])]),
            *own.failures([Condition("", validation, [label])]),
        ]
        if failures:
            skipped[name] = f"a run failed ({failures[0].kind})"
        else:
            results[name] = runner.results(validation, [name], []).merge(own.results(validation, [label], []))
    return Convergence(results, skipped)


def _doubled(contender: Contender, seed: int) -> Contender:
    model = contender.model
    doubled = with_options(contender, {"epochs": 2 * model.epochs, "patience": 2 * model.patience})
    return doubled._replace(seeds=[seed], cell=None, variant_of="")
