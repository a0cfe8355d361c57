"""No option is accepted and then ignored."""

import pandas as pd
import pytest
from helpers import Fixed, evaluate

import receval_nb as rv

RIVALS = 0


@pytest.mark.parametrize(
    ("option", "check"),
    [({"protocols": {"short": {"context": 2}}}, "robustness"), ({"placebo_kinds": ["order"]}, "placebos")],
)
def test_a_check_s_options_need_the_check(data, option, check):
    with pytest.raises(rv.InputError, match=f"{check}='all'"):
        rv.Experiment(data, rv.NextItem(), ["markov"], **option)
    results = rv.Experiment(data, rv.NextItem(), ["markov"], **option, **{check: "all"}).run()
    assert len(results.checks[check].results) == 1


def test_a_default_search_leaves_alone_what_neural_has_set(split):
    pytest.importorskip("torch")
    neural = {"preset": "small", "epochs": 1, "width": 8, "dropout": 0.25, "learning_rate": 0.02}
    results = evaluate(split, ["gru4rec"], seeds=[0], neural=neural, search="default", trials=2)
    assert list(results.tuning.spaces["gru4rec"]) == ["weight_decay", "layers"]
    assert {name: results.runs[0].settings[name] for name in neural} == neural


@pytest.mark.parametrize(("is_strong", "status"), [(False, "concern"), (True, "not checked")])
def test_a_baseline_that_is_declared_strong_bears_on_the_answer(split, is_strong, status):
    rival = Fixed({})
    rival.model_info = rv.ModelInfo("Counts", is_strong_baseline=is_strong)
    checklist = rv.Report(evaluate(split, ["markov", rival], focus="markov")).checklist()
    assert checklist["status"][RIVALS] == status


def test_labelled_rows_refuse_a_rule_on_ties():
    rows = pd.DataFrame({"user": 1, "item": range(8), "timestamp": range(8), "label": [0, 1] * 4})
    with pytest.raises(rv.InputError, match="ties='file' cannot apply"):
        rv.Click(ties="file").split(rv.read_log(rows))


def test_options_of_a_claim_or_a_section_that_cannot_apply_are_refused(split):
    results = evaluate(split, ["popularity", "markov", "item_knn"])
    for call in (
        lambda: results.claim(rivals=["popularity"]),
        lambda: results.claim("markov", reference="popularity"),
        lambda: rv.Report(results).slices(edges=[5]),
    ):
        with pytest.raises(rv.InputError, match="no effect|only to one key"):
            call()
