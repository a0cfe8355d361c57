import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, log, names, value
from sklearn.metrics import roc_auc_score

import receval_nb as rv


def rows(split, queries, labels):
    return [
        (
            split.train.user_ids[queries.users[i]],
            "".join(names(split, queries.sequences[i])),
            *names(split, queries.candidates[i]),
            int(labels[i]),
        )
        for i in range(len(queries))
    ]


@pytest.fixture
def impressions():
    items, labels = list("abcdefghij"), [1, 0, 1, 0, 1, 0, 1, 0, 1, 0]
    return pd.DataFrame({"user": "u", "item": items, "timestamp": range(10), "clicked": labels})


def test_a_log_becomes_pairs_as_electronics_was_built():
    split = rv.Click(holdout="last", min_user_events=1, min_item_events=1).split(log("u: a b c d; v: z"))
    assert rows(split, split.train.rows, split.train.labels) == [("u", "a", "b", 1), ("u", "a", "z", 0)]
    assert rows(split, split.validation.queries, split.validation.labels) == [("u", "ab", "c", 1), ("u", "ab", "z", 0)]
    assert rows(split, split.test.queries, split.test.labels) == [("u", "abc", "d", 1), ("u", "abc", "z", 0)]


def test_the_order_of_rows_does_not_give_labels_away(click_split):
    assert 0.35 < click_split.test.labels[::2].mean() < 0.65


def test_no_held_out_history_holds_a_label_of_its_own_part(impressions):
    split = rv.Click(holdout="share", test_share=0.4, validation_share=0.4, context=2).split(rv.read_log(impressions))
    assert [row[1:] for row in rows(split, split.train.rows, split.train.labels)] == [
        ("", "a", 1),
        ("a", "b", 0),
        ("a", "c", 1),
        ("ac", "d", 0),
    ]
    assert {row[1] for row in rows(split, split.validation.queries, split.validation.labels)} == {"ac"}
    assert {row[1] for row in rows(split, split.test.queries, split.test.labels)} == {"ce"}
    assert names(split, split.test.queries.skipped[3]) == ["d", "f"]


def test_validation_comes_from_the_training_file_never_the_test_file(tmp_path):
    folder = rv.write_standin("amazon_electronics", tmp_path)
    split = rv.Click(validation_share=0).split(rv.load("amazon_electronics", folder))
    train, test = (pd.read_csv(folder / name, dtype=str) for name in ("train.csv", "test.csv"))

    def found(part):
        histories = ("^".join(names(split, part.queries.sequences[i])) for i in range(len(part)))
        return set(
            zip(split.train.user_ids[part.queries.users], histories, names(split, part.queries.items), strict=True)
        )

    def written(frame):
        return set(zip(frame["user_id"], frame["item_history"], frame["item_id"], strict=True))

    assert found(split.test) == written(test)
    assert found(split.validation) == written(train.groupby("user_id").tail(2))
    assert len(split.train.rows) + len(split.validation) == len(train)


def test_a_setting_is_chosen_on_validation_and_reported_on_test():
    class Chooser(Fixed):
        def fit(self, train, *, seed, validate):
            settings = [Fixed({"c": 1, "d": -1}), Fixed({"c": -1, "d": 1})]
            for setting in settings:
                setting.fit(train, seed=seed, validate=validate)
            self.row = max(settings, key=validate).row

    split = rv.Click(holdout="last", min_user_events=1, min_item_events=1).split(log("u: a b c d; v: z"))
    results = evaluate(split, {"m": Chooser({})})
    assert results.runs[0].curve == (1, 0) and value(results, "auc") == 0


def test_validate_is_higher_is_better_for_logloss_too(data):
    class Curious(Fixed):
        def fit(self, train, *, seed, validate):
            self.row = np.full(train.n_items, 0.5)
            validate(self)

    run = evaluate(rv.Click(holdout="last", metric="logloss").split(data), {"m": Curious({})}).runs[0]
    assert run.curve == pytest.approx([-np.log(2)])


def test_the_baselines_are_in_their_expected_order(click_split):
    results = evaluate(click_split, ["constant", "popularity", "logistic"])
    assert [value(results, metric) for metric in ("auc", "gauc", "logloss")] == pytest.approx([0.5, 0.5, np.log(2)])
    counts = np.bincount(click_split.train.items, minlength=click_split.train.n_items)
    by_count = roc_auc_score(click_split.test.labels, counts[click_split.test.queries.items])
    assert value(results, "auc", "popularity") == pytest.approx(by_count)
    assert results.compare("constant").query("model == 'logistic'")["verdict"].tolist() == ["better"] * 3


def test_scores_that_are_not_probabilities_get_no_logloss(click_split):
    results = evaluate(click_split, ["constant", "markov"])
    assert results.summary().set_index(["model", "metric"])["value"]["markov"].isna().tolist() == [False, False, True]
    assert results.compare("constant")["verdict"].iloc[-1] == "undefined"
    assert "Logloss is undefined for markov" in results.warnings[0]


def test_rows_of_one_class_are_refused(impressions):
    with pytest.raises(rv.InputError, match="needs both clicks and non-clicks"):
        rv.Click().split(rv.read_log(impressions.assign(clicked=1)))


def test_ranking_labelled_rows_uses_the_clicks_alone(impressions):
    split = rv.NextItem(holdout="last", min_item_events=1).split(rv.read_log(impressions))
    assert list(split.train.item_ids) == list("acegi")


@pytest.mark.parametrize("options", [{}, {"sampling": "uniform"}, {"holdout": "last"}])
def test_a_user_who_has_seen_every_item_is_left_out_and_counted(world, options):
    events = world.events[["user", "item", "timestamp"]].drop_duplicates(["user", "item"])
    items = events["item"].unique()
    crawler = pd.DataFrame({"user": -1, "item": items, "timestamp": events["timestamp"].min() + np.arange(len(items))})
    split = rv.Click(**options).split(rv.read_log(pd.concat([events, crawler])))

    own = split.events.query("user == '-1'")
    assert split.facts["events_without_negatives"] == len(own) - 1  # the first has no history, and makes no row
    assert "-1" not in split.train.user_ids[split.train.rows.users]
    assert any("every item" in note for note in split.study.origin.notes)
