import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import receval_nb as rv
from receval_nb.cli import main


@settings(max_examples=30)
@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.integers(1, 5), st.booleans())
def test_every_rounded_table_from_real_ranks_passes(ranks, digits, in_percent):
    ranks = np.array(ranks)
    gains = {"HR": 1.0, "NDCG": 1 / np.log2(1 + ranks), "MRR": 1 / ranks}
    values = {f"{name}@{k}": np.mean(gain * (ranks <= k)) for name, gain in gains.items() for k in (1, 5, 10, 20)}
    values["MRR"] = np.mean(1 / ranks)
    row = {name: [f"{100 * each:.{digits}f}%" if in_percent else f"{each:.{digits}f}"] for name, each in values.items()}
    assert rv.check_table(pd.DataFrame(row))["is_possible"].item()


@pytest.mark.parametrize(
    "text",
    [
        "model,Recall@10,NDCG@10,time\na,0.2000,0.1000,7\nb,0.2000,0.2100,8\n",
        "model,Recall@10,NDCG@10\na,0.2000,0.1000\nb,0.2000,\uff10\uff0e\uff12\uff11\uff10\uff10\n",
        "Model;R@10;N@10\na;20,00;10,00\nb;20,00;21,00\n",
        "model\tHR@10 (%)\tnDCG@10 (%)\na\t20.00*\t10.00 ± 0.3\nb\t**20.00**\t\\textbf{21.00}\n",
    ],
)
def test_a_table_is_read_as_people_type_it(text, tmp_path):
    """NDCG@10 is at most Recall@10, so the second row needs each to move by .005."""
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    checked = rv.check_table(tmp_path / "table.csv")
    assert list(checked["is_possible"]) == [True, False] and list(checked["error"]) == pytest.approx([0, 0.005])
    assert "one target" in CliRunner().invoke(main, ["check-table", str(tmp_path / "table.csv")]).output


def test_the_digits_give_the_rounding():
    coarse, fine = ({"HR@10": [a], "NDCG@10": [b]} for a, b in (("0.20", "0.21"), ("0.200", "0.210")))
    assert [rv.check_table(pd.DataFrame(each))["is_possible"].item() for each in (coarse, fine)] == [True, False]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"AUC": [0.5], "HR@10": [0.2]}, "two or more columns"),
        ({"HR@10": ["good"], "NDCG@10": [0.2]}, "is no score"),
        ({"HR@10": [0.3], "Recall@10": [0.2]}, "several columns"),
        ({"HR@10": ["good"], "NDCG@10": ["bad"]}, "is no score"),
        ({"HR@10": ["0.2/0.3"], "NDCG@10": ["0.1/0.4"]}, "is no score"),
        ({"HR@10": ["20.00"], "NDCG@10": ["0.1000"]}, "mix fractions and percentages"),
    ],
)
def test_an_unclear_table_is_refused(columns, cause):
    with pytest.raises(rv.InputError, match=cause):
        rv.check_table(pd.DataFrame(columns))


def test_sten_s_table_has_the_errors_that_another_linear_programme_found(real_data):
    checked = rv.check_table(real_data / "sten_table_2.csv").set_index(["dataset", "model"])
    expected = {
        "Delicious": {"STEN": 10, "THP": 13, "BERT4Rec": 14, "SBPR": 22, "DANSER": 23, "DiffNet": 29},
        "Ciao": {"STEN": 5, "TiSASRec": 9, "BERT4Rec": 12, "THP": 58},
    }
    far = {(dataset, model): error for dataset, own in expected.items() for model, error in own.items()}
    narrow = {("Delicious", "TiSASRec"), ("Ciao", "DANSER"), ("Ciao", "DiffNet")}
    assert set(checked.index[~checked["is_possible"]]) == {*far, *narrow} and len(checked) == 33
    assert {row: 1e4 * checked.loc[row, "error"] for row in far} == pytest.approx(far, abs=0.6)


def test_a_report_marks_a_published_row_that_no_ranks_give(small_report):
    published = {
        "recall@10": {"markov": 0.2001, "popularity": 0.2001},
        "ndcg@10": {"markov": 0.1001, "popularity": 0.3001},
    }
    table = rv.Report(small_report[0].results).published(published, "Theirs.").blocks[1]
    assert [(row[0].text, bool(row[2].detail)) for row in table.rows] == [("Markov", False), ("Popularity", True)]
