"""Refit, the gap before the test, and test periods."""

import numpy as np
import pandas as pd
import pytest
from helpers import evaluate, log, names, unfiltered, value

import receval_nb as rv
from receval_nb.models.counting import Popularity

# One event at each time from 1 to 20.
STEPS = "; ".join(
    f"u{user}: " + " ".join(f"{'abcde'[(t + user) % 5]}@{t}" for t in range(user, 21, 2)) for user in (1, 2)
)


def test_the_periods_by_hand():
    split = unfiltered(
        test_from=16, test_until=19, gap=3, validation_share=0.25, targets="last", hide_seen=False
    ).split(log(STEPS))
    parts = split.events.sort_values("timestamp")["part"].tolist()
    assert parts == ["train"] * 9 + ["validation"] * 3 + ["gap"] * 3 + ["test"] * 3
    assert (split.first_fit.train.times.max(), split.train.times.max(), len(split.validation)) == (9, 12, 0)
    assert split.test.queries.history_times[:, -2:].tolist() == [[13, 15], [14, 16]]
    assert all(words in split.study.design for words in ("from 19 on are left out", "gap of 3", "afresh"))


def test_a_time_split_without_refit_says_how_old_its_models_are():
    split = unfiltered(test_from=17, validation_share=0.25, refit=False, hide_seen=False).split(log(STEPS))
    assert "newest training event is 5 steps old" in split.study.design


def test_each_fit_takes_its_catalogue_from_its_own_events():
    data = log("u: a@1 b@2 new@7 a@9; v: b@3 a@4 a@5 b@6 b@8 new@10")
    split = unfiltered(test_from=9, validation_share=0.25, refit=True, hide_seen=False).split(data)
    assert (list(split.first_fit.train.item_ids), names(split, split.test.targets.flat)) == (["a", "b"], ["a", "new"])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gap": "soon"}, "gap cannot be 'soon'"),
        ({"gap": -1}, "gap cannot be -1"),
        ({"gap": "30min"}, "only an order"),
        ({"gap": 100}, "no event to train on"),
        ({"gap": 1, "holdout": "last"}, "gap is for a time split"),
        ({"test_from": 15, "test_until": 12}, "before test_until=12"),
    ],
)
def test_what_cannot_be_is_refused(options, words):
    with pytest.raises(rv.InputError, match=words):
        unfiltered(**options).split(log(STEPS))


class Recording(Popularity):
    """It validates until a value falls, and notes what each fit saw."""

    deterministic = False
    fits = None

    def fit(self, train, *, seed, validate):
        super().fit(train, seed=seed, validate=validate)
        counts, told, self.asked = self._popularity, [], set()
        for epoch in range(20):
            self._popularity = counts * (-1 if epoch in (0, 2) else 1)
            told.append(validate(self))
            if len(told) > 1 and told[-1] < told[-2]:
                break
        self._popularity = counts
        events = set(zip(train.user_ids[train.users], train.times, strict=True))
        type(self).fits.append((events, told, len(self.asked)))

    def score(self, queries):
        self.asked.update(queries.users)
        return super().score(queries)


@pytest.mark.parametrize("protocol", [rv.NextItem(), rv.NextItem(gap="2 days"), rv.Click(holdout="last", refit=True)])
def test_the_second_fit_stops_where_the_first_did_and_neither_sees_the_test(data, protocol):
    Recording.fits = []
    split = protocol.split(data)
    evaluate(split, [Recording()], seeds=[0])
    (first, told, asked), (second, told_again, asked_again) = Recording.fits
    by_part = {
        part: set(zip(rows["user"], rows["timestamp"], strict=True)) for part, rows in split.events.groupby("part")
    }
    assert len(told) == 3 and told_again == told and asked > 0 == asked_again
    assert first <= by_part["train"] and second == by_part["train"] | by_part["validation"]


def test_a_call_past_the_first_fit_s_gets_its_worst_value(data, capsys):
    class Longer(Popularity):
        def fit(self, train, *, seed, validate):
            super().fit(train, seed=seed, validate=validate)
            told = []
            for sign in [-1, -1] + [1] * (len(train.items) > 1800):
                self._popularity = self._popularity * sign
                told.append(validate(self))
            print(told[-1] == min(told), len(told))

    evaluate(rv.NextItem(holdout="last", refit=True).split(data), [Longer()], progress=False)
    assert capsys.readouterr().out.split() == ["False", "2", "True", "3"]


def test_both_fits_are_stored_and_a_placebo_and_an_export_follow(data, tmp_path, capsys):
    pytest.importorskip("torch")
    network = {"model": "sasrec", "preset": "small", "epochs": 3, "width": 8, "name": "net"}

    def experiment(**options):
        return rv.Experiment(
            data,
            rv.NextItem(holdout="last", **options),
            [network, "friends"],
            seeds=[0],
            cache=tmp_path,
            placebos=["friends"],
        )

    once, twice = experiment().run(), experiment(refit=True)
    assert twice.run().of("net")[0].curve == once.of("net")[0].curve
    assert twice.placebos.summary().query("placebo == 'friends rewired'")["drop"].item() > 0
    assert experiment(refit=True).run().of("net")[0].cached and len(list(tmp_path.glob("store/fits/*"))) == 2
    folder = twice.split.export(tmp_path / "split")
    first, second = (len(pd.read_csv(folder / f"{name}.csv")) for name in ("train", "refit"))
    assert second - first == len(pd.read_csv(folder / "validation_queries.csv")) == 150


def test_periods_follow_each_other_and_each_has_its_verdict(tmp_path):
    rng = np.random.default_rng(0)
    users = rng.integers(200, size=4000)
    items = (users + pd.Series(users).groupby(users).cumcount()) % 97
    data = rv.read_log(pd.DataFrame({"user": users, "item": items, "timestamp": np.arange(4000)}), simulated=True)
    experiment = rv.Experiment(data, rv.NextItem(holdout="last"), ["popularity", "markov"], focus="markov", periods=2)
    experiment.run()
    protocols = [each.study.protocol for each in experiment.periods.results.values()]
    assert [(each["test_from"], each.get("test_until"), each["refit"]) for each in protocols] == [
        (3200, 3600, True),
        (3600, None, True),
    ]
    assert list(experiment.periods.summary()["verdict"])[1:3] == ["better"] * 2


def test_periods_are_refused_before_any_training():
    ordered = rv.read_log(pd.DataFrame({"user": [1] * 3, "item": list("abc")}), layout="ordered")
    with pytest.raises(rv.InputError, match="Periods need times"):
        rv.Experiment(ordered, unfiltered(), ["popularity"], periods=2)
    with pytest.raises(rv.InputError, match="leave nothing to train on"):
        rv.Experiment(log(STEPS), unfiltered(hide_seen=False), ["popularity"], periods=10)


def test_the_reference_values_of_refit_on_beauty(real_data):
    split = rv.NextItem(holdout="last", ties="file", repeats="spare", refit=True).split(
        rv.read_log(real_data / "beauty/Beauty.txt")
    )
    results = evaluate(split, ["popularity", "markov"])
    found = [value(results, f"{name}@10", model) for model in results.models for name in ("recall", "ndcg", "mrr")]
    assert found == pytest.approx([0.013572, 0.006106, 0.003860, 0.075705, 0.050314, 0.042481], abs=5e-7)


def test_recbole_s_protocol_rounds_times_to_float32():
    # Near 2**30, float32 moves in steps of 128, so the last two times tie and keep the file's order.
    data = log(f"u: a@{2**30 - 4096} c@{2**30 + 20} b@{2**30 + 10}")
    for protocol, target in (
        (rv.NextItem.like("recbole"), "b"),
        (rv.NextItem.like("recbole", float32_times=False), "c"),
    ):
        split = protocol.split(data)
        assert names(split, split.test.targets.flat) == [target]


@pytest.mark.parametrize(("patience", "fits", "curves"), [(1, 6, 3), (2, 4, 1)])
def test_only_a_network_that_cannot_stop_early_shares_a_first_fit(data, patience, fits, curves, tmp_path):
    pytest.importorskip("torch")
    network = {"model": "gru4rec", "preset": "small", "epochs": 2, "width": 8, "patience": patience}
    results = evaluate(rv.NextItem().split(data), [network], seeds=[0, 1, 2], cache=tmp_path)
    assert len(list(tmp_path.glob("store/fits/*"))) == fits
    assert len({run.curve for run in results.runs if run.curve}) == curves
    assert len(rv.Report(results).training().blocks[0].frame) == curves
