import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, tune

import receval_nb as rv
from receval_nb.experiment.search_space import Space
from receval_nb.models.counting import Markov

pytest.importorskip("optuna")

SVD = {"model": "svd", "search": {"factors": {"low": 2, "high": 40, "log": True}}}
DIAL = {"model": "test_tuning:Dial", "search": {"sign": [-1, 0, 1, "broken"]}}


class Dial(Markov):
    def __init__(self, sign):
        self.sign = sign

    def cache_key(self):
        return self.sign

    def fit(self, train, *, seed, validate):
        print("fitted")
        if self.sign == "broken":
            raise rv.InputError("It diverged.")
        super().fit(train, seed=seed, validate=validate)

    def score(self, queries):
        return self.sign * super().score(queries)


def test_each_model_gets_one_budget_and_the_report_gives_it(split, tmp_path):
    results = evaluate(split, ["popularity", {"model": "item_knn", "search": "none"}, SVD, DIAL], trials=10, seeds=[0])
    tuning = results.tuning
    assert tuning.trials.groupby("model").size().to_dict() == {"svd": 10, "Dial": 4}  # it has no more settings
    assert tuning.chosen["Dial"] == {"sign": 1} and "It diverged." in set(tuning.trials["error"])
    assert f"factors={tuning.chosen['svd']['factors']}" in results.of("svd")[0].description
    rv.Report(results).save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert all(words in page for words in ("tried 10 settings", "sign: -1, 0, 1", "sign=1", "ItemKNN ran untuned"))


def test_the_test_part_changes_no_trial(split):
    other = replace(split, scored=split.test.select(np.arange(40)))
    assert tune(other, [SVD], trials=3).trials.equals(tune(split, [SVD], trials=3).trials)


def test_a_search_resumes_from_the_cache(split, tmp_path, capsys):
    model = {"model": "test_tuning:Dial", "search": {"sign": {"low": -1.0, "high": 1.0}}}
    tune(split, [model], trials=11, cache=tmp_path)
    capsys.readouterr()
    resumed = tune(split, [model], trials=13, cache=tmp_path)
    assert capsys.readouterr().out.count("fitted") == 2
    assert resumed.trials.equals(tune(split, [model], trials=13).trials)


def test_lower_logloss_is_chosen(data):
    split = rv.Click(holdout="last", metric="logloss").split(data)
    tuning = tune(
        split, [{"name": "any", "model": "constant", "search": {"model": ["constant", "logistic"]}}], trials=6
    )
    assert tuning.chosen == {"any": {"model": "logistic"}} and tuning.trials["validation"].nunique() == 2


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"model": "svd", "search": "defualt"}, "Did you mean 'default'"),
        ({"model": "svd", "search": {"factors": {"low": 9}}}, "cannot be read"),
        ({"model": "svd", "search": {"factor": [1]}}, "Every trial of svd failed.*Did you mean 'factors'"),
    ],
)
def test_bad_searches_are_refused(split, model, cause):
    with pytest.raises(rv.InputError, match=cause):
        tune(split, [model], trials=2)


def test_a_search_is_not_silently_skipped(split):
    with pytest.raises(rv.InputError, match="must run first"):
        evaluate(split, [SVD])


def test_a_declared_ablation_takes_the_values_chosen_for_its_model_and_keeps_its_own(split, tmp_path):
    rules = {"model": "sequential_rules", "search": {"reach": [2], "backward": [0.75]}}
    forward = {"model": "sequential_rules", "name": "forward", "backward": 0.0, "variant_of": "sequential_rules"}
    other = {"model": "item_knn", "variant_of": "sequential_rules"}
    experiment = rv.Experiment(None, split, [rules, forward, other], trials=2, search="default", progress=False)

    assert set(experiment.run().tuning.trials["model"]) == {"sequential_rules", "item_knn"}
    assert (experiment.model("forward").reach, experiment.model("forward").backward) == (2, 0.0)
    report = experiment.report()
    report.save(tmp_path)
    assert "ran untuned" not in repr(report.finding()) + repr(rv.report.reopen(tmp_path).finding())
    assert rv.verify(tmp_path).startswith("Verified")


def test_a_small_budget_is_spread_over_the_space(split):
    model = {"model": "test_tuning:Dial", "search": {"sign": {"low": 0.0, "high": 8.0}}}
    drawn = [options["sign"] for options in tune(split, [model], trials=8).trials["options"]]
    assert sorted(map(int, drawn)) == list(range(8))


def test_a_large_budget_is_guided_towards_the_best_settings(split):
    model = {"model": "test_tuning:Dial", "search": {"sign": {"low": -7.0, "high": 1.0}}}
    drawn = [options["sign"] for options in tune(split, [model], trials=24, progress=False).trials["options"]]
    assert len(set(drawn)) == 24 and sum(sign > -1 for sign in drawn[16:]) >= 4  # an even spread would have 2


@pytest.mark.slow
def test_the_choice_does_not_depend_on_the_number_of_jobs(split):
    alone, spread = (tune(split, ["ease", SVD], trials=3, search="default", executor=jobs) for jobs in (1, 2))
    assert alone.chosen == spread.chosen and list(alone.trials["options"]) == list(spread.trials["options"])


def test_a_preset_s_candidates_come_on_top_and_one_trial_leaves_a_network_untuned(split):
    pytest.importorskip("torch")
    tiny = {"epochs": 1, "width": 8}
    experiment = rv.Experiment(None, split, ["markov", "sten"], seeds=[0], trials=1, search="default", neural=tiny)
    tuning = experiment.run().tuning
    assert (len(tuning.settings("sten")), tuning.n_trials("sten")) == (3, 1)
    papers_grid = {"learning_rate", "dropout", "l2"}  # less the width, which is set
    assert set(tuning.spaces["sten"]) == papers_grid | {"score_against", "process_weight"}
    report = experiment.report()
    assert report.checklist()["status"][1] != "holds"
    assert "untuned" not in repr(report.tuning())  # Markov has nothing to tune


@pytest.mark.parametrize(("options", "trials"), [(2, 4), (3, 8), (4, 8), (6, 8), (7, 8), (6, 16), (15, 16)])
def test_no_two_options_only_change_together(options, trials):
    space = Space("mine", {f"option_{number}": {"low": 0.0, "high": 1.0} for number in range(options)}, seed=0)
    drawn = pd.DataFrame(space.draw(trials, [], []))
    for pair in itertools.combinations(drawn, 2):
        assert list((drawn[list(pair)] >= 0.5).value_counts()) == [trials // 4] * 4


def test_eight_trials_try_every_choice_and_sixteen_begin_with_them():
    given = {"loss": ["a", "b"], "rate": [1, 2, 3], "dropout": [1, 2, 3, 4], "decay": [1, 2, 3, 4], "vectors": [1, 2]}
    given["weight"] = [1, 2, 3]
    eight, sixteen = (Space("mine", given, seed=0).draw(trials, [], []) for trials in (8, 16))
    assert {name: sorted({each[name] for each in eight}) for name in given} == given
    assert sixteen[:8] == eight


@pytest.mark.parametrize(("own_search", "is_doubted"), [({}, True), ({"search": {"sign": [-2, -1]}}, False)])
def test_the_drop_of_an_ablation_is_doubted_unless_it_was_tuned_itself(split, own_search, is_doubted, tmp_path):
    variant = {"model": DIAL["model"], "name": "reversed", "variant_of": "Dial", **(own_search or {"sign": -1})}
    results = evaluate(split, ["popularity", DIAL, variant], trials=4, seeds=[0], focus="Dial")
    answer = rv.Report(results).parts().answer
    assert "reversed scored clearly worse" in answer and ("tuning it might shrink its drop" in answer) == is_doubted
    rv.across({"Shop": results}, focus="Dial").save(tmp_path)
    assert ("tuning it might shrink its drop" in (tmp_path / "tables/ablations.tex").read_text()) == is_doubted


def test_the_methods_say_whose_defaults_were_tried(split):
    report = rv.Report(evaluate(split, ["ease", DIAL], trials=2, seeds=[0]))
    assert "For EASE (variant), those include the defaults." in " ".join(report.methods().blocks)
