"""The table of targets, what follows from it, and the lists that a user takes away."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import receval_nb as rv

MODELS = ["popularity", "markov", "sequential_rules"]


@pytest.fixture(scope="module")
def events():
    """A log with tied times, a column of events, and items that appear late."""
    log, rng = (
        rv.simulate().events[["user", "item", "timestamp"]].astype({"user": str, "item": str}),
        np.random.default_rng(0),
    )
    log = log.assign(timestamp=log["timestamp"] // 259_200 * 259_200, device=rng.choice(["phone", "desk"], len(log)))
    is_new = (log["timestamp"] > log["timestamp"].quantile(0.9)) & (rng.random(len(log)) < 0.1)
    return log.assign(item=log["item"].mask(is_new, "new " + log["item"])).drop_duplicates(["user", "item"])


def run(events, protocol, models=MODELS, **options):
    data = rv.read_log(events, event_columns=["device"])
    experiment = rv.Experiment(data, protocol, models, trials=0, progress=False, **options)
    experiment.run()
    return experiment


@pytest.fixture(scope="module")
def results(events):
    return run(events, rv.NextItem(new_items="miss")).results


def recall(rows):
    """By plain pandas: a target that ties with others has a share of the places that are left."""
    hit = ((11 - rows["rank"].astype(float)) / (rows["tied"] + 1)).clip(0, 1).fillna(0)
    return (
        hit.groupby([rows["model"], rows["user"], rows["query"]])
        .mean()
        .groupby(["model", "user"])
        .mean()
        .groupby("model")
        .mean()
    )


@pytest.mark.parametrize("options", [{}, {"new_items": "miss"}, {"new_items": "rank"}, {"holdout": "last"}])
def test_each_row_is_an_event_of_the_log_and_the_rows_give_back_the_score(events, options):
    results = run(events, rv.NextItem(**options)).results
    rows = results.per_target()
    log = events.assign(time=pd.to_datetime(events["timestamp"], unit="s"))
    assert len(rows.astype({"device": str}).merge(log, on=["user", "item", "time", "device"])) == len(rows)
    assert len(rows) == len(MODELS) * results.fold.funnel()["events"].iloc[-1]
    assert recall(rows).to_dict() == pytest.approx(results.summary("recall@10").set_index("model")["value"].to_dict())


def test_click_rows_give_back_the_auc(events):
    from sklearn.metrics import roc_auc_score

    results = run(events, rv.Click(), ["popularity"]).results
    rows = results.per_target()
    assert roc_auc_score(rows["label"], rows["score"]) == pytest.approx(results.summary("auc")["value"].item())
    assert len(rows.query("label == 1").merge(events, on=["user", "item"])) == rows["label"].sum()


def test_tied_targets_each_go_to_their_own_group(results):
    rows = results.per_target()
    assert rows.groupby("query")["device"].nunique().max() == 2 and rows["rank"].isna().any()
    is_odd = pd.Series({item: int(item[-1]) % 2 == 1 for item in rows["item"]}).rename_axis("item")
    for key, groups in (("device", rows["device"]), (is_odd, rows["item"].map(is_odd))):
        table = results.by(key).set_index(["group", "model"])["value"]
        for group, own in rows.groupby(groups.astype(str)):
            assert table[group].to_dict() == pytest.approx(recall(own).to_dict())


def test_the_steps_in_time_hold_every_target_once(results):
    rows, table = results.per_target(), results.over_time(steps=3)
    assert table["targets"].sum() == len(rows) and table["first"].nunique() > 1
    for (first, last), step in table.groupby(["first", "last"]):
        expected = recall(rows[rows["time"].between(first, last)])
        assert step.set_index("model")["value"].to_dict() == pytest.approx(expected.to_dict())


def test_agreement_by_hand():
    truth = pd.DataFrame({"user": list("uvwx"), "item": "a"})

    def lists(*firsts):
        return pd.DataFrame({"user": list("uvwx"), "item": firsts, "rank": 1})

    results = rv.score(truth, {"one": lists(*"aaab"), "two": lists(*"abba")}, cutoffs=[1], deterministic=["one", "two"])
    assert results.agreement().values.tolist() == [["one", "two", 1, 2, 1], ["two", "one", 1, 1, 2]]


def test_a_saved_report_has_times_only_with_ids_and_columns_only_as_groups(results, tmp_path):
    report = rv.Report(results)
    for ids in (True, False):
        report.save(tmp_path / str(ids), ids=ids)
        rows = rv.Results.load(tmp_path / str(ids)).per_target()
        assert ("time" in rows, "device" in rows, rows["item"].str.startswith("#").all()) == (ids, False, not ids)
        assert rows["item"].nunique() == results.per_target()["item"].nunique()
        assert recall(rows).to_dict() == pytest.approx(recall(results.per_target()).to_dict())
    report.slices({"Device": "device"})
    report.save(tmp_path / "grouped")
    assert rv.verify(tmp_path / "grouped") and "Device: phone" in (tmp_path / "grouped/report.html").read_text()


def test_an_interval_of_a_lead_excludes_zero_just_where_it_is_significant():
    """Many rivals lie near the edge, so that some have a plain interval that contradicts the corrected test."""
    rng, users = np.random.default_rng(3), [f"u{number}" for number in range(300)]
    truth = pd.DataFrame({"user": users, "item": "a"})
    lists = {
        f"m{number}": pd.DataFrame({"user": users, "item": np.where(rng.random(300) < rate, "a", "b"), "rank": 1})
        for number, rate in enumerate([0.5, *np.linspace(0.3, 0.55, 14)])
    }
    results = rv.score(truth, lists, cutoffs=[1], deterministic=list(lists), focus="m0")
    leads, plain = results.leads(), results.compare("m0", results.primary)
    is_significant = leads["verdict"].isin(["better", "worse"])
    assert ((leads["low"] * leads["high"] > 0) == is_significant).all()
    assert ((plain["low"] * plain["high"] > 0) != is_significant).any()


@pytest.mark.parametrize("hide_seen", [True, False])
def test_lists_are_the_best_of_the_model_s_scores_on_all_events(events, hide_seen):
    """Markov's score is the number of times that the item followed the user's last one, and a little popularity."""

    class Follows:
        deterministic = True

        def fit(self, train, *, seed, validate):
            self.counts = np.zeros((train.n_items, train.n_items))
            same = train.users[1:] == train.users[:-1]
            np.add.at(self.counts, (train.items[:-1][same], train.items[1:][same]), 1)

        def score(self, queries):
            return self.counts[queries.history[:, -1]]

    protocol = rv.NextItem(min_item_events=1, ties="file", hide_seen=hide_seen)
    lists = run(events, protocol, [Follows()]).recommend("Follows", k=5)
    log = events.sort_values(["user", "timestamp"], kind="stable")
    counts = (
        pd.crosstab(log.groupby("user")["item"].shift(), log["item"])
        .reindex(columns=log["item"].unique(), index=log["item"].unique())
        .fillna(0)
    )
    assert set(lists["user"]) == set(log["user"])
    for user, own in lists.groupby("user"):
        history = log.loc[log["user"] == user, "item"]
        scores = counts.loc[history.iloc[-1]].drop(history if hide_seen else [])
        assert own["rank"].tolist() == [1, 2, 3, 4, 5]
        assert own["score"].tolist() == scores[own["item"]].tolist() == scores.nlargest(5).tolist()


def test_recommending_is_no_look_at_the_test_and_holds_no_matrix_of_users_by_items(tmp_path):
    rng = np.random.default_rng(0)
    users, items = np.repeat(np.arange(8000), 6), rng.integers(0, 8000, 48_000)
    data = rv.read_log(pd.DataFrame({"user": users, "item": items, "timestamp": 1.6e9 + rng.permutation(48_000)}))
    experiment = rv.Experiment(data, rv.NextItem(min_item_events=1), ["markov"], trials=0, cache=tmp_path)
    experiment.validate()
    tracemalloc.start()
    lists = experiment.recommend("markov")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(lists) == 80_000 and peak < 8000 * 8000 * 2  # half of a matrix of float32
    assert not rv.history(tmp_path)["tested"].any()


def test_a_blend_of_built_in_models_has_their_scores(events):
    pytest.importorskip("torch")

    class Blend:
        def __init__(self, weight):
            self.weight, self.parts = weight, [rv.model("sasrec", preset="small", epochs=1), rv.model("ease")]

        def fit(self, train, *, seed, validate):
            for part in self.parts:
                part.fit(train, seed=seed, validate=validate)

        def score(self, queries):
            return self.weight * self.parts[0].score(queries) + (1 - self.weight) * self.parts[1].score(queries)

    models = {
        "sasrec": {"model": "sasrec", "preset": "small", "epochs": 1},
        "ease": "ease",
        "0": Blend(0),
        "1": Blend(1),
    }
    experiment = run(events, rv.NextItem(holdout="last"), models, seeds=[0])
    scores = experiment.results.summary("ndcg@20").set_index("model")["value"]
    assert scores[["0", "1"]].tolist() == pytest.approx(scores[["ease", "sasrec"]].tolist())
    assert experiment.recommend("sasrec", 3)["item"].equals(experiment.recommend("1", 3)["item"])


def test_a_label_tells_the_versions_of_the_focus_apart(events, tmp_path):
    for label, factors in (("narrow", 2), ("wide", 8)):
        models = ["popularity", {"model": "svd", "name": "mine", "factors": factors}]
        run(events, rv.NextItem(), models, focus="mine", cache=tmp_path, version_label=label, seeds=[0])
    assert rv.history(tmp_path)[["model", "label"]].values.tolist() == [
        ["popularity", ""],
        ["mine", "narrow"],
        ["mine", "wide"],
    ]
