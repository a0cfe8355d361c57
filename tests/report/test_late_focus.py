"""A focus that was chosen after the run keeps its correction everywhere."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

import receval_nb as rv

USERS = 200
DATA = rv.read_log(
    pd.DataFrame(
        [(user, (user + step) % 50, step) for user in range(USERS) for step in range(6)],
        columns=["user", "item", "timestamp"],
    )
)


class Hits:
    """It ranks the target first for the users whose number is under `reach`, and last for the others."""

    deterministic = True

    def __init__(self, reach):
        self.reach = reach

    def fit(self, train, *, seed, validate):
        self.sign = np.where(train.user_ids.astype(int) < self.reach, 1, -1)
        self.following = train.item_ids.get_indexer(((train.item_ids.astype(int) + 1) % 50).astype(str))

    def score(self, queries):
        return np.eye(queries.n_items)[self.following[queries.history[:, -1]]] * self.sign[queries.users, None]


def single_p(reach, rival):
    return ttest_rel(1 * (np.arange(USERS) < reach), 1 * (np.arange(USERS) < rival)).pvalue


def run(models, focus):
    return rv.Experiment(DATA, rv.NextItem(holdout="last", cutoffs=[1]), models, focus=focus, progress=False).run()


MODELS = {"mine": Hits(105), "second": Hits(100), "third": Hits(50), "fourth": Hits(20)}
GRID = [{"model": f"{__name__}:Hits", "grid": {"reach": [100, 99, 98, 97, 105]}}]


@pytest.mark.parametrize(("named", "family", "verdict"), [("mine", 1, "better"), ("", 6, "inconclusive")])
def test_a_model_s_p_is_corrected_for_all_pairs_unless_it_was_named(named, family, verdict, tmp_path):
    results = run(MODELS, named)
    report = rv.Report(results)
    rivals = report.focus("mine").blocks[0].frame.set_index("rival")
    report.save(tmp_path)

    claims = [results.claim("mine"), results.claim(), report.claims(), rv.report.reopen(tmp_path).claims()]
    claims += [rv.across({"A": each}, focus="mine").claims() for each in (results, report, tmp_path)]
    assert [claim["p"].item() for claim in claims] == pytest.approx([family * single_p(105, 100)] * 7)
    assert {claim["verdict"].item() for claim in claims} == {rivals.loc["second", "verdict"]} == {verdict}
    assert json.loads((tmp_path / "results.json").read_text())["focus"]["named"] == bool(named)
    assert rv.Results.load(tmp_path).focus == named
    assert rv.verify(tmp_path)


@pytest.mark.parametrize("choose", [rv.Report.focus, lambda report, last: report.grid(focus=last)])
def test_a_column_that_is_chosen_afterwards_keeps_holm_s_correction(choose, tmp_path):
    report = rv.Report(run(GRID, ""))
    choose(report, last := report.results.grid_columns[-1])
    report.save(tmp_path)

    assert report.claims()["p"].item() == pytest.approx(4 * single_p(105, 100))
    assert not json.loads((tmp_path / "results.json").read_text())["grid"]["named"]
    assert run(GRID, last).claim()["p"].item() == pytest.approx(single_p(105, 100))
