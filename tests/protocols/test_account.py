"""Each user counts once, and each test event is accounted for."""

import numpy as np
import pandas as pd
import pytest
from helpers import Fixed, evaluate, log, names, value
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import receval_nb as rv

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")
LEAKS, DATA = 4, 5
#: Before time 10, a, b and c have two events or more, and r has one.
HAND = "u: a b c@8 a@10 r@11 n@12; v: b a@8 c@10 c@11; w: c r@2 b@11; x: a@10 b@11; y: n@13"


def by_hand(**options):
    return rv.NextItem(**{"test_from": 10, "validation_from": 8, "min_item_events": 2, "hide_seen": True} | options)


def nonzero(split):
    return [row for row in split.funnel().values.tolist() if row[1]]


def test_the_summary_and_the_funnel_by_hand():
    split = by_hand().split(log(HAND + "; z: a@1 b@2 c@3 b@8 c@9"))
    assert split.summary().drop(columns="share").values.tolist() == [
        ["train", 1, 3, 8, 4, 4],
        ["validation", 8, 9, 4, 3, 3],
        ["test", 10, 13, 9, 5, 5],
    ]
    assert list(split.summary()["share"]) == pytest.approx([8 / 21, 4 / 21, 9 / 21])
    assert nonzero(split) == [
        ["all events", 9, 5],
        ["rare items", 1, 0],
        ["new items", 2, 1],
        ["no earlier event", 1, 0],
        ["hidden repeats", 2, 1],
        ["scored", 3, 3],
    ]
    assert list(split.scored_times) == [10, 11, 11]
    assert "starts at 10 (42.9% of the events)" in split.study.design
    check = split.audit().set_index("check").loc["events that cannot be scored"]
    assert (check["status"], check["share"]) == ("warning", 6 / 9)
    assert "new_items" in check["advice"]


def test_a_filter_on_users_decides_who_trains_and_shortens_no_history():
    data = log("u: a b c a@8 b@10; v: b c a c@8; short: a@2 c@10")
    split = by_hand(min_user_events=3, min_item_events=1, hide_seen=False).split(data)
    assert set(split.train.user_ids[split.train.users]) == {"u", "v"}
    assert list(split.train.user_ids[split.test.queries.users]) == ["short", "u"]
    assert names(split, split.test.queries.sequences[0]) == ["a"]


def random_log(seed, *, labelled=False):
    rng = np.random.default_rng(seed)
    times = rng.integers(60, size=900)
    frame = pd.DataFrame({"user": rng.zipf(1.2, 900) % 40, "item": rng.integers(40 + times), "timestamp": times})
    return frame.assign(label=rng.integers(2, size=900)) if labelled else frame


SHARED = {
    "ties": st.sampled_from(["auto", "shuffle"]),
    "hide_seen": st.sampled_from([None, True, False]),
    "repeats": st.sampled_from(["drop", "spare"]),
    "refit": st.booleans(),
    "min_user_events": st.sampled_from([1, 8]),
    "negatives": st.sampled_from([None, 20]),
}
BY_TIME = {"gap": st.sampled_from([None, 3]), "filter_on": st.sampled_from(["training", "training", "all"])}
RANKING = {
    "targets": st.sampled_from(["auto", "last", "first", "all", "together"]),
    "test_users": st.sampled_from([None, 6]),
    "queries_per_user": st.sampled_from([None, 2, 50]),
    "average": st.just("users"),
}
OPTIONS = st.one_of(
    st.tuples(st.just(rv.NextItem), st.fixed_dictionaries(SHARED | RANKING | BY_TIME)),
    st.tuples(
        st.just(rv.NextItem), st.fixed_dictionaries(SHARED | RANKING | {"new_items": st.sampled_from(["miss", "rank"])})
    ),
    st.tuples(st.just(rv.NextItem), st.fixed_dictionaries(SHARED | RANKING | {"holdout": st.just("last")})),
    st.tuples(st.just(rv.Click), st.fixed_dictionaries(SHARED | BY_TIME | {"negatives": st.just(2)})),
    st.tuples(st.just(rv.Click), st.fixed_dictionaries(SHARED | {"holdout": st.sampled_from(["last", "share"])})),
)


@settings(max_examples=150)
@given(st.integers(0, 5), OPTIONS)
def test_the_funnel_adds_up_and_ends_at_what_is_scored(seed, kind_and_options):
    kind, options = kind_and_options
    events = random_log(seed).drop_duplicates()
    try:
        split = kind(**options).split(rv.read_log(events))
    except rv.InputError:
        assume(False)
    for part in (split, split.validation_fold):
        funnel, summary = part.funnel().set_index("step"), part.summary().set_index("part")
        assert list(funnel.iloc[1:].sum()) == list(funnel.iloc[0]) == list(summary.iloc[-1][["events", "users"]])
        assert funnel.loc["scored", "users"] == len(set(part.test.queries.users))
        targets = part.test.labels.sum() if kind is rv.Click else part.test.all_targets.lengths.sum()
        is_joined = options.get("targets") == "together"  # an item that comes twice in one query is one target
        assert funnel.loc["scored", "events"] >= targets if is_joined else funnel.loc["scored", "events"] == targets
    if split.protocol.holdout == "time" and options.get("filter_on") != "all":
        assert split.funnel()["events"][0] == (events["timestamp"] >= split.summary()["first"].iloc[-1]).sum()


def test_labelled_rows_are_all_scored():
    events = random_log(0, labelled=True)
    funnel = rv.Click(test_from=50).split(rv.read_log(events)).funnel()
    assert funnel["events"].iloc[0] == funnel["events"].iloc[-1] == (events["timestamp"] >= 50).sum()


def test_each_user_counts_once_unless_queries_are_averaged():
    data = log("u: c b a@8 a@10 b b b; v: a c b@8 a@10")
    protocol = by_hand(min_item_events=1, hide_seen=False, cutoffs=[1])
    by_users, by_queries = (
        evaluate(each.split(data), [Fixed({"a": 1})]) for each in (protocol, protocol.but(average="queries"))
    )
    assert value(by_users, "recall@1") == (1 / 4 + 1) / 2
    assert (
        value(by_queries, "recall@1") == value(by_users.measured(average="queries"), "recall@1") == pytest.approx(2 / 5)
    )


def test_the_cap_draws_by_the_seed_and_the_user_alone():
    events = random_log(1)

    def drawn(frame, seed=0):
        split = rv.NextItem(test_from=40, queries_per_user=3, seed=seed, hide_seen=False, min_item_events=1)
        split = split.split(rv.read_log(frame))
        return list(split.test.queries.times[split.train.user_ids[split.test.queries.users] == "1"])

    without_others = events[(events["user"] == 1) | (events["timestamp"] < 40)]
    assert len(drawn(events)) == 3
    assert drawn(events) == drawn(without_others) == drawn(events[::-1]) != drawn(events, seed=1)


def test_ties_at_the_end_leave_validation_its_share():
    days = np.concatenate([np.repeat(np.arange(80), 10), np.full(198, 80)])
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"user": np.arange(998) % 50, "item": rng.permutation(998) % 97, "timestamp": 100 + days})
    summary = rv.NextItem().split(rv.read_log(events.drop_duplicates())).summary()
    assert list(summary["first"]) == [100, 170, 180]
    assert summary["events"][1] == 100


def test_a_counter_for_each_user_is_no_clock():
    rows = [
        (user, (user + order * (place > 0) + 7 * place) % 30, order)
        for user in range(40)
        for order in range(1, 4 + user % 9)
        for place in range(3)
    ]
    events = pd.DataFrame(rows, columns=["user", "item", "order_number"])
    data = rv.read_log(events, time="order_number")
    split = rv.NextItem().split(data)
    assert list(split.funnel().iloc[-1]) == ["scored", 120, 40]
    assert rv.Report(evaluate(split, ["popularity", "markov"])).checklist()["status"][LEAKS] == "not checked"
    assert rv.NextItem().split(rv.read_log(events, time="order_number", time_unit="step")).protocol.holdout == "time"


def test_short_sessions_train_and_are_tested():
    # Ten items with equal counts would look like a log that came filtered.
    rows = [(visit, (visit + step) % 9, 100 + 10 * visit + step) for visit in range(100) for step in range(3)]
    split = rv.NextItem().split(rv.read_log(pd.DataFrame(rows, columns=["user", "item", "timestamp"])))
    assert len(split.train.items) == 270
    assert nonzero(split) == [["all events", 30, 10], ["no earlier event", 10, 0], ["scored", 20, 10]]
    assert rv.Report(evaluate(split, ["popularity", "markov"])).checklist()["status"][DATA] == "holds"


def test_a_sample_and_the_cap_are_no_concern(world):
    split = rv.NextItem(test_users=10, queries_per_user=1).split(rv.read_log(world.events))
    assert split.funnel()["events"].iloc[-1] < split.funnel()["events"][0] / 4
    assert not split.study.origin.warnings


def test_tuning_samples_queries_and_reaches_every_user_first(data):
    split = rv.NextItem().split(data).validation_fold
    users = len(set(split.test.queries.users))
    sample = split.sampled(users + 1)
    assert len(split.test) > len(sample.test) == users + 1
    assert len(set(sample.test.queries.users)) == users


def test_the_figure_draws_each_scored_event_at_its_own_time(data):
    split = rv.NextItem().split(data)
    axes = rv.report.data_section(split).blocks[-2].drawing.axes[0]
    start = split.summary()["first"].iloc[-1].timestamp() / 86_400
    trained, *_, scored = (patch.get_data() for patch in axes.patches)
    cut = axes.convert_xunits(axes.lines[-1].get_xdata()[0])
    assert cut == pytest.approx(start)
    assert scored.edges[:-1][scored.values > 0].min() >= cut >= trained.edges[1:][trained.values > 0].max()


@pytest.mark.parametrize("repeats", [0.0, 0.4])
def test_a_click_s_negatives_follow_ranking_s_rule_on_repeats(world, repeats):
    events = world.events.copy()
    again = np.random.default_rng(0).random(len(events)) < max(repeats, 0.02)
    events.loc[again, "item"] = events.groupby("user")["item"].transform("first")[again]
    data = rv.read_log(events)
    split = rv.Click().split(data)
    rows = split.train.rows
    is_seen = np.array([rows.items[row] in rows.sequences[row] for row in range(len(rows))])

    assert split.protocol.hide_seen is rv.NextItem().split(data).protocol.hide_seen is (not repeats)
    assert [is_seen[split.train.labels].any(), is_seen[~split.train.labels].any()] == [bool(repeats)] * 2
