"""The public surface of the installed kit, as plain data. Each release's is in formats/N/surface.json."""

import inspect

import receval_nb as rv
from receval_nb.cli import main


def arguments(call):
    return [
        [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
        for each in inspect.signature(call).parameters.values()
    ]


def examples():
    """One of each kind of object that the public calls hand out."""
    world = rv.simulate(users=60, items=60)
    data = rv.read_log(world.events, friends=world.friends)
    split = rv.NextItem().split(data)
    quiet = {"seeds": [0], "progress": False}
    results = rv.evaluate(split, [{"grid": {"model": ["svd"], "factors": [2, 3]}}], **quiet)
    report = rv.Report(results, split)
    experiment = rv.Experiment(data, rv.NextItem(), ["popularity", "markov"], focus="markov", **quiet)
    comparison = rv.stats.compare([1, 0, 1], [0, 0, 1])
    return {
        "rv": rv,
        "rv.metrics": rv.metrics,
        "rv.nn": rv.nn,
        "rv.report": rv.report,
        "rv.report.cape": rv.report.cape,
        "rv.report.sten": rv.report.sten,
        "rv.stats": rv.stats,
        "world": world,
        "data": data,
        "origin": data.origin,
        "next_item": rv.NextItem(),
        "click": rv.Click(),
        "split": split,
        "study": split.study,
        "measures": split.study.measures,
        "train": split.train,
        "held_out": split.test,
        "queries": split.test.queries,
        "ragged": split.train.sequences,
        "friend_events": split.test.queries.friend_events(),
        "results": results,
        "run": results.runs[0],
        "ranks": results.runs[0].outcome,
        "traits": results.traits,
        "grid": results.grid,
        "robustness": rv.robustness(data, split, ["markov"], protocols={"shown": {"hide_seen": False}}, **quiet),
        "placebos": rv.placebos(split, ["markov"], kinds=["order"], **quiet),
        "tuning": rv.tune(split, [{"model": "svd", "search": {"factors": [2]}}], trials=1, progress=False),
        "report": report,
        "section": report.scores(),
        "parameters": rv.start("next_item", {}),
        "comparison": comparison,
        "power": rv.stats.power([1, 0, 1], [0, 0, 1]),
        "verdict": rv.stats.judge([comparison], margin=0.1)[0],
        "experiment": experiment,
        "inspection": experiment.inspect(),
        "paper": rv.across([experiment]),
        "clicks": rv.evaluate(rv.Click().split(data), ["constant"], **quiet).runs[0].outcome,
    } | {f"rv.nn.{name}": getattr(rv.nn, name) for name in rv.nn.__all__}


def commands():
    return {
        name: [[each.param_type_name, each.opts, each.nargs, each.required] for each in command.params]
        for name, command in main.commands.items()
    }
