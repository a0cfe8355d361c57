"""A grid of models, and the comparisons within it."""

import numpy as np
import pytest
from helpers import evaluate
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestPower

import receval_nb as rv
from receval_nb.models.counting import Markov

SKILL = {"a": {"none": 0.3, "rope": 0.9, "cape": 0.85}, "b": {"none": 0.3, "rope": 0.0, "cape": 1.0}}
GRID = {"model": "test_grid:Skilled", "grid": {"backbone": ["a", "b"], "encoding": ["none", "rope", "cape"]}}


class Skilled(Markov):
    """Markov, for a share of the users."""

    def __init__(self, backbone, encoding):
        self.share = SKILL[backbone][encoding]

    def score(self, queries):
        return super().score(queries) * (queries.users % 20 < 20 * self.share)[:, None]


@pytest.fixture(scope="module")
def results(split):
    return evaluate(split, ["popularity", GRID])


def values(results, *models):
    return [results.values(model, "recall@10")[0] for model in models]


def test_each_cell_meets_the_reference_of_its_own_row(results):
    table = results.grid.effects()
    assert list(table["baseline"]) == ["a + none"] * 2 + ["b + none"] * 2
    p = [stats.ttest_rel(*values(results, row.model, row.baseline)).pvalue for row in table.itertuples()]
    assert list(table["p_adjusted"]) == pytest.approx(multipletests(p, method="holm")[1])
    assert list(table["verdict"]) == ["better", "better", "worse", "better"]


def test_a_column_s_leads_are_corrected_for_all_its_rivals_in_all_rows(results):
    table = results.grid.leads("cape")
    pairs = [(f"{row} + cape", f"{row} + {rival}") for row in "ab" for rival in ("none", "rope")]
    adjusted = multipletests([stats.ttest_rel(*values(results, *pair)).pvalue for pair in pairs], method="holm")[1]
    assert list(table["p_adjusted"]) == pytest.approx(adjusted)


def test_gains_are_averaged_over_rows_within_each_group(results, split):
    a, b, plain_a, plain_b = values(results, "a + cape", "b + cape", "a + none", "b + none")
    gain, lengths = (a + b - plain_a - plain_b) / 2, split.test.queries.lengths
    table = results.grid.gains(by="history_length", groups=2).query("column == 'cape'")
    short = lengths <= np.median(lengths)
    assert list(table["difference"]) == pytest.approx([gain[short].mean(), gain[~short].mean()])


@pytest.mark.parametrize(("corrected", "alpha"), [(False, 0.05), (True, 0.025)])
def test_the_detectable_mean_gain_is_that_of_a_paired_t_test(results, corrected, alpha):
    a, b, plain_a, plain_b = values(results, "a + cape", "b + cape", "a + none", "b + none")
    gain = (a + b - plain_a - plain_b) / 2
    expected = TTestPower().solve_power(nobs=len(gain), alpha=alpha, power=0.8) * gain.std(ddof=1)
    found = results.grid.power_of_mean("cape", corrected=corrected)["detectable"].item()
    assert found == pytest.approx(expected, rel=0.02)


def test_the_report_leads_with_the_grid_and_verifies(results, tmp_path):
    (report := rv.Report(results)).save(tmp_path)
    opening = repr(report.finding())
    assert "CAPE is better than no encoding in Recall@10, averaged over 2 backbones" in opening
    assert {"differences.pdf", "grid_leads.pdf", "grid_by_length.pdf"} < {
        path.name for path in (tmp_path / "figures").iterdir()
    }
    assert rv.verify(tmp_path) and rv.Results.load(tmp_path).grid.effects().equals(results.grid.effects())


def test_a_column_as_the_baseline_is_the_claim_s_rival_in_the_report_and_across_datasets(results, tmp_path):
    (report := rv.Report(results, baseline="rope")).save(tmp_path)
    a, b, rope_a, rope_b = values(results, "a + cape", "b + cape", "a + rope", "b + rope")
    claim = rv.across({"one": tmp_path}).claims().iloc[0]

    assert "CAPE is better than RoPE in Recall@10, averaged over 2 backbones" in repr(report.finding())
    assert claim["rival"] == "rope" and claim["difference"] == pytest.approx((a + b - rope_a - rope_b).mean() / 2)
    assert rv.verify(tmp_path)


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        ([{"grid": {"model": ["svd"]}}], "two lists"),
        ([GRID | {"name": "x"}], "name cannot stand beside a grid"),
        ([GRID, GRID], "one grid at most"),
        ([{"grid": {"model": [{"factors": 2}], "x": [1]}}], "does not say which model"),
    ],
)
def test_bad_grids_are_refused(split, models, cause):
    with pytest.raises(rv.InputError, match=cause):
        evaluate(split, models)


def test_a_named_column_needs_no_correction(results):
    named, unnamed = (
        results.copy_with(focus=name).grid.gains().set_index("column").loc["cape"] for name in ("cape", "")
    )
    assert named["p_adjusted"] == named["p"] == unnamed["p"] < unnamed["p_adjusted"]
