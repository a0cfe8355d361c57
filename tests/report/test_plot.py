"""`rv.plot`: each picture's marks are the numbers of its frame."""

import itertools

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.dates import date2num
from matplotlib.figure import Figure

import receval_nb as rv
from receval_nb.results.labels import name_of

DAY = 86_400
OF_RESULTS = ["scores", "differences", "cutoffs", "over_time", "agreement", "training"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def study(data, protocol, models, **options):
    return rv.Experiment(data, protocol, models, trials=0, progress=False, **options).run()


@pytest.fixture(scope="module")
def data():
    return rv.read_log(rv.simulate().events)


@pytest.fixture(scope="module")
def results(data):
    return study(data, rv.NextItem(), ["popularity", "markov", "item_knn"], focus="markov")


def marks(axes, gid):
    names = [tick.get_text() for tick in axes.get_yticklabels()]
    return {names[int(line.get_ydata()[0])]: list(line.get_xdata()) for line in axes.lines if line.get_gid() == gid}


def factor(patch):
    """By which the legend says that the counts were magnified."""
    return int(patch.get_label().partition(" × ")[2].replace(",", "") or 1)


def line_of(axes, model):
    return next(line for line in axes.lines if line.get_label() == model)


def test_the_profile_by_hand():
    rows = [
        ("u", "a", 0),
        ("u", "b", 0),
        ("u", "a", 2 * DAY),
        ("v", "a", DAY),
        ("v", "c", 2 * DAY),
        ("w", "b", 2 * DAY),
    ]
    log = pd.DataFrame(rows, columns=["user", "item", "timestamp"])
    tables = rv.read_log(log.assign(timestamp=pd.to_datetime(log["timestamp"] + 18_000 * DAY, unit="s"))).profile()
    assert tables["activity"][["events", "new_users"]].values.tolist() == [[2, 1], [1, 1], [3, 1]]
    assert tables["history_lengths"].values.tolist() == [[1, 1], [2, 1], [3, 1]]
    assert tables["long_tail"]["events"].tolist() == [3, 2, 1]
    assert tables["gaps"].query("events > 0")[["gap", "events"]].values.tolist() == [["tied", 1], ["< 1 week", 2]]
    assert tables["repeats"].values.tolist() == [[1, 2, 0, 0], [2, 1, 1, 1]]
    assert tables["turnover"]["new_share"].tolist() == pytest.approx([0, 2 / 3])


def test_the_overview_draws_the_profile(data):
    tables = data.profile()
    activity, lengths, tail, gaps, repeats, turnover = rv.plot.overview(data)
    assert [(each.get_data().values / factor(each)).tolist() for each in activity.patches] == tables["activity"][
        ["events", "new_users"]
    ].values.T.tolist()
    assert lengths.lines[0].get_xydata().tolist() == tables["history_lengths"].values.tolist()
    assert set(map(tuple, tail.lines[0].get_xydata())) <= set(map(tuple, tables["long_tail"].values))
    assert [bar.get_width() for bar in gaps.patches] == tables["gaps"]["share"].tolist()
    assert list(repeats.lines[0].get_ydata()) == tables["repeats"]["share"].tolist()
    assert list(turnover.lines[0].get_ydata()) == tables["turnover"]["new_share"].tolist()


def test_the_timeline_has_each_part_on_its_side_of_the_cuts(results):
    split = results.fold
    table, events = split.timeline(), split.events
    totals = table.groupby("part")["events"].sum()
    assert totals.drop("scored").to_dict() == events["part"].value_counts().to_dict()
    assert totals["scored"] == split.funnel()["events"].iloc[-1]
    axes = rv.plot.timeline(split)
    cuts = [date2num(line.get_xdata()[0]) for line in axes.lines]
    spans = {"train": (-np.inf, cuts[0]), "validation": cuts, "test": (cuts[1], np.inf), "scored": (cuts[1], np.inf)}
    for patch, (part, rows) in zip(axes.patches, table.groupby("part", sort=False), strict=True):
        top, edges, below = patch.get_data()
        widths, used = np.diff(edges), np.flatnonzero(rows["events"])
        assert (top - below) * widths / np.median(widths) / factor(patch) == pytest.approx(
            rows["events"].to_numpy(), rel=1e-4
        )
        assert spans[part][0] <= edges[used[0]] and edges[used[-1] + 1] <= spans[part][1]
    assert "test" not in set(split.validation_fold.timeline()["part"])


def test_the_funnel(results):
    axes, table = rv.plot.funnel(results.fold), results.fold.funnel().query("events > 0")
    assert [bar.get_width() for bar in axes.patches] == table["events"].tolist()
    assert [tick.get_text() for tick in axes.get_yticklabels()] == table["step"].tolist()


@pytest.mark.parametrize("name", ["scores", "differences"])
def test_values_and_intervals(results, name):
    axes = getattr(rv.plot, name)(results)
    table = results.summary(results.primary)
    if name == "differences":
        table = results.leads().assign(model=lambda own: own["rival"], value=lambda own: own["difference"])
    assert marks(axes, "value") == {name_of(results, row.model): [row.value] for row in table.itertuples()}
    assert marks(axes, "interval") == {name_of(results, row.model): [row.low, row.high] for row in table.itertuples()}


def test_lines_have_their_frames_values_and_a_model_has_one_colour(results):
    drawn = [
        (rv.plot.cutoffs(results, "ndcg"), results.cutoffs("ndcg")),
        (rv.plot.by(results, "history_length"), results.by("history_length")),
        (rv.plot.over_time(results), results.over_time()),
    ]
    for model in results.models:
        for axes, table in drawn:
            assert list(line_of(axes, model).get_ydata()) == table.loc[table["model"] == model, "value"].tolist()
        assert len({line_of(axes, model).get_color() for axes, _ in drawn}) == 1
    assert results.cutoffs().query("k == 10")["value"].tolist() == results.summary("recall@10")["value"].tolist()


def test_agreement(results):
    axes, table = rv.plot.agreement(results), results.agreement().set_index(["model", "other"])
    order = results.summary(results.primary).sort_values("value", ascending=False)["model"].tolist()
    for (row, model), (column, other) in itertools.permutations(enumerate(order), 2):
        assert axes.images[0].get_array()[row, column] == table.loc[(model, other), "only_model"]


def test_a_grid_and_learning_curves(data):
    pytest.importorskip("torch")
    models = [{"grid": {"model": ["din", "sasrec"], "encoding": ["none", "cape"]}}]
    results = study(data, rv.Click(holdout="last"), models, seeds=[0, 1], neural={"preset": "small", "epochs": 2})
    assert [value for (value,) in marks(rv.plot.grid(results), "value").values()] == results.grid.leads("cape")[
        "difference"
    ].tolist()
    training, roc = rv.plot.training(results), rv.plot.cutoffs(results)
    for model in results.models:
        assert list(line_of(training, model).get_ydata()) == list(results.of(model)[0].curve)
        false, true = line_of(roc, model).get_xydata().T
        assert np.trapezoid(true, false) == pytest.approx(results.values(model, "auc")[0].mean(), abs=0.005)


def test_a_trial_of_one_epoch_shows_no_fractions_of_an_epoch(data):
    pytest.importorskip("torch")
    results = study(data, rv.NextItem(holdout="last"), ["sasrec"], seeds=[0], neural={"preset": "small", "epochs": 1})
    axes = rv.plot.training(results)
    first, last = axes.get_xlim()
    assert [tick for tick in axes.get_xticks() if first <= tick <= last] == [1]
    assert any("its limit of 1 epoch," in warning for warning in results.runs[0].warnings)


@pytest.mark.parametrize("protocol", [rv.NextItem(), rv.Click()])
def test_a_log_without_times_on_the_user_s_axes_and_with_the_user_s_settings(data, protocol, tmp_path):
    lines = data.events.sort_values("timestamp").groupby("user")["item"].agg(" ".join)
    (tmp_path / "log.txt").write_text("".join(f"{user} {items}\n" for user, items in lines.items()))
    timeless = rv.read_log(tmp_path / "log.txt")
    results = study(timeless, protocol, {"$a_$": "popularity", "b": "markov"})
    assert len(rv.plot.overview(timeless)) == 3
    settings, figures = dict(mpl.rcParams), pyplot.get_fignums()
    for name in ["timeline", "funnel", *OF_RESULTS]:
        axes = Figure(figsize=(3.33, 2.5), layout="constrained").add_subplot()
        assert getattr(rv.plot, name)(results if name in OF_RESULTS else results.fold, ax=axes) is axes
        axes.figure.draw_without_rendering()
    assert dict(mpl.rcParams) == settings and pyplot.get_fignums() == figures
    assert results.fold.timeline().query("part == 'scored' and events > 0")["start"].tolist() == [-1]


def test_with_25_models_no_two_names_overlap(data):
    results = study(data, rv.NextItem(), [{"model": "svd", "factors": size} for size in range(1, 26)], seeds=[0, 1])
    for draw in (rv.plot.scores, rv.plot.differences, rv.plot.cutoffs, rv.plot.agreement):
        axes = draw(results)
        axes.figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in (axes.texts or axes.get_yticklabels())]
        assert len(boxes) >= 6 and not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
