"""A new option of a protocol, or a new check, is declared in one place and reaches all others from there."""

import json
from dataclasses import dataclass

import pandas as pd
import pytest

import receval_nb as rv
from receval_nb import checks
from receval_nb.checks.check import Check, Plan
from receval_nb.common.option_types import Names
from receval_nb.notebook.kit_parameters import parameters_of
from receval_nb.protocols.options import leaky, options_of
from receval_nb.protocols.time_periods import period_protocols
from receval_nb.results.labels import PROTOCOL_OPTIONS


@dataclass(frozen=True, kw_only=True)
class Peeking(rv.NextItem):
    peek: int = leaky(0, "how far models peek", leak_free=0, leak="Models peek.")


def test_an_option_must_say_whether_it_can_leak():
    @dataclass(frozen=True, kw_only=True)
    class Silent(rv.NextItem):
        peek: int = 0

    with pytest.raises(TypeError, match="peek"):
        Silent()


@pytest.mark.parametrize(("peek", "status"), [(0, "holds"), (2, "concern")])
def test_a_leaky_option_reaches_the_checklist_and_not_the_periods(peek, status, data, monkeypatch):
    monkeypatch.setitem(PROTOCOL_OPTIONS, "peek", options_of(Peeking)["peek"])
    experiment = rv.Experiment(data, Peeking(peek=peek), ["popularity", "markov"], progress=False)
    answers = experiment.report().checklist()
    assert answers.loc[answers["question"].str.contains("leak"), "status"].item() == status
    assert [each.peek for each in period_protocols(experiment.split.protocol, data, 2)] == [0, 0]
    assert parameters_of(Peeking)["peek"].scalar_kind is int


class Short(Check):
    NAME = "short"

    @staticmethod
    def plan(study, *, short: Names = ()):
        models = study.named(short)
        return Plan(models, {"one event": study.make_split(study.split.protocol.but(context=1))}) if models else None

    def summary(self):
        return pd.concat(each.summary("recall@10") for each in self.results.values())


def test_a_new_check_is_an_option_an_attribute_and_a_table_of_the_report(data, tmp_path):
    checks.CHECKS.append(Short)
    try:
        experiment = rv.Experiment(data, rv.NextItem(), ["popularity", "markov"], short="markov", progress=False)
        own = experiment.run().summary("recall@10").set_index("model")["value"]
        assert experiment.short.summary()["value"].item() == own["markov"]  # it reads only the last event anyway
        experiment.report().save(tmp_path)
        assert len(json.loads((tmp_path / "results.json").read_text())["analyses"]["short"]["rows"]) == 1
        assert (tmp_path / "tables/short.csv").exists() and rv.verify(tmp_path)
    finally:
        checks.CHECKS.remove(Short)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"robustnes": "all"}, "robustness"),
        ({"robustness": "all", "protocols": {"short": {"contex": 1}}}, "context"),
        ({"placebos": "all", "placebo_kinds": "ordre"}, "order"),
        ({"convergence": "markow"}, "markov"),
    ],
)
def test_a_misspelt_check_is_refused_before_any_training(options, word, data):
    with pytest.raises(rv.InputError, match=f"Did you mean '{word}'"):
        rv.Experiment(data, rv.NextItem(), ["markov"], **options)


def test_a_split_s_test_part_stays_the_test_after_validating(data):
    experiment = rv.Experiment(data, rv.NextItem(), ["popularity"], progress=False)
    results = experiment.validate()
    assert results.fold is experiment.scored_split and not isinstance(results.fold, rv.Split)
    assert results.fold.scored_times.max() < experiment.split.scored_times.min()
