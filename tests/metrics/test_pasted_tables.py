"""Tables as reviewers paste them.

NDCG@10 is at most HR@10. So a row with .2000 and .2100 is impossible, and each of the two must move by .005.
"""

import pandas as pd
import pytest
from click.testing import CliRunner

import receval_nb as rv
from receval_nb.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:Not checked")

ONE_DATASET = {
    "gains in brackets": "Model,HR@10,NDCG@10\nBase,0.2000,0.1000\nNew,0.2000 (+1.5%),0.2100 (12%)\n",
    "Markdown": """Results on our data
| Model | HR@10 | NDCG@10 |
|:--|:-:|--:|
| [Base](https://example.org) | <u>0.2000</u> | 0.1000<sup>1</sup> |
| **New** | **0.2000** (+1.5%) | **0.2100** |
The best is bold.
""",
    "Markdown, no outer bars": "Model | HR@10 | NDCG@10\n--- | --- | ---\nBase | .2000 | .1000\nNew | .2000 | .2100",
    "LaTeX": r"""\begin{table}\caption{HR@10 \& more}\resizebox{\linewidth}{!}{\begin{tabular}{@{}l|cc@{}}\toprule
Model & HR@10 $\uparrow$ & \textbf{NDCG@10} \\ \cmidrule(lr){2-3}
% Old & 0.9 & 0.1 \\
Base~\cite{base} & 0.2000$_{\pm 0.01}$ & \textcolor{red}{0.1000}\textsuperscript{2} \\[2pt]
\rowcolor{gray!20} \textbf{\New} & $\mathbf{0.2000}^{*}$ & {\bf 0.2100}{\tiny 3} \\ \midrule
Improv. & 0.00\% & 110.00\% \\ \bottomrule
\end{tabular}}\end{table}""",
    "rows of LaTeX alone": "Model & HR@10 & NDCG@10 \\\\\nBase & 20.00 & 10.00 \\\\\nNew & 20.00 & 21.00 \\\\\n",
    "a title": "Table 2: HR@10 and NDCG@10\n\nModel,HR@10,NDCG@10\nBase,0.2000,0.1000\nNew,0.2000,0.2100\n",
    "a fence and a total": "```csv\nModel,HR@10,NDCG@10\nBase,.2000,.1000\nNew,.2000,.2100\nTotal,.4,.31\n```\n",
    "a row of units": "Model,HR@10,NDCG@10\n,%,%\nBase,20.00,10.00\nNew,20.00,21.00\n",
    "spaces": "Model HR@10 NDCG@10\nBase 0.2000 0.1000\nNew  0.2000 0.2100\n",
    "a row of gains": "Model,HR@10,NDCG@10\nBase,0.2000,0.1000\nNew,0.2000,0.2100\nRel. gain (%),0.00,110.00\n",
    "a row of signed gains": "Model,HR@10,NDCG@10\nBase,0.2000,0.1000\nNew,0.2000,0.2100\nvs. Base,0.0%,+110%\n",
    "metrics in rows": "Metric,Base,New,Improv.\nHR@10,0.2000,0.2000,0.0%\nNDCG@10,0.1000,0.2100,110.0%\n",
    "cut-offs under the names": "Model,HR,,NDCG\n,@5,@10,@10\nBase,.1500,.2000,.1000\nNew,.2000,.2000,.2100\n",
    "footnotes and exponents": "Model,HR@10,NDCG@10\nBase,2.000e-1*,0.1000\nNew,0.2000,0.2100²\n",
}
#: New is impossible on Toys alone.
TWO_DATASETS = {
    "LaTeX": r"""\begin{tabular}{lcccc}
\multirow{2}{*}{Model} & \multicolumn{2}{c}{ML-1M} & \multicolumn{2}{c}{Toys} \\
 & HR@10 & NDCG@10 & HR@10 & NDCG@10 \\ \hline
Base & 0.4000 & 0.3000 & 0.2000 & 0.1000 \\
New & 0.5000 & 0.4000 & 0.2000 & 0.2100 \\
\end{tabular}""",
    "merged cells": ",ML-1M,,Toys,\nModel,HR@10,N@10,HR@10,N@10\nBase,.4,.3,.2000,.1000\nNew,.5,.4,.2000,.2100\n",
    "names at the right": ",,ML-1M,,Toys\nModel,HR@10,N@10,HR@10,N@10\nBase,.4,.3,.2000,.1000\nNew,.5,.4,.2000,.2100\n",
    "names under the metrics": "Model,HR@10,,N@10,\n,ML-1M,Toys,ML-1M,Toys\nBase,.4,.2000,.3,.1000\n"
    "New,.5,.2000,.4,.2100",
    "names in the headings": "Model,ML-1M H@10,ML-1M N@10,H@10 (Toys),N@10 (Toys)\nBase,.4,.3,.2,.1\n"
    "New,.5,.4,.20,.2100\nUnrun,,,.2000,\n",
    "halves under each other": ",ML-1M,\nModel,HR@10,N@10\nBase,.4,.3\nNew,.5,.4\n"
    ",Toys,\nModel,HR@10,N@10\nBase,.2000,.1000\nNew,.2000,.2100\n",
    "metrics in rows": r"""Dataset & Metric & Base & New & $\Delta$ \\
\multirow{2}{*}{ML-1M} & HR@10 & 0.4000 & 0.5000 & 25\% \\ & NDCG@10 & 0.3000 & 0.4000 & 33\% \\
\multirow{2}{*}{Toys} & HR@10 & 0.2000 & 0.2000 & 0\% \\ & NDCG@10 & 0.1000 & 0.2100 & 110\% \\
""",
    "metrics in rows, in sections": "Metric,Base,New\nML-1M\nHR@10,.4,.5\nN@10,.3,.4\n"
    "Toys\nHR@10,.2000,.2000\nN@10,.1000,.2100\n",
    "a column of datasets": "dataset,Model,HR@10,N@10\nML-1M,Base,.4,.3\n,New,.5,.4\n"
    "Toys,Base,.2000,.1000\n,New,.2000,.2100\n",
}


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (path := tmp_path / "table.txt").write_text(text, encoding="utf-8")
        return path

    return saved


def require_two_datasets(checked):
    rows = checked.rename(columns=str.lower).dropna()[["dataset", "model", "is_possible"]].to_numpy().tolist()
    assert rows == [["ML-1M", "Base", True], ["ML-1M", "New", True], ["Toys", "Base", True], ["Toys", "New", False]]
    assert checked["error"].max() == pytest.approx(0.005)


@pytest.mark.parametrize("form", ONE_DATASET)
def test_each_model_is_one_row_with_its_own_verdict(saved, form):
    checked = rv.check_table(saved(ONE_DATASET[form]))
    assert checked.iloc[:, 0].tolist() == ["Base", "New"]
    assert checked["is_possible"].tolist() == [True, False]
    assert checked["error"].tolist() == pytest.approx([0, 0.005])


@pytest.mark.parametrize("form", TWO_DATASETS)
def test_each_dataset_is_checked_apart(saved, form):
    require_two_datasets(rv.check_table(saved(TWO_DATASETS[form])))


def test_a_frame_may_have_the_names_in_its_index_and_the_datasets_in_its_columns(tmp_path):
    columns = pd.MultiIndex.from_product([["ML-1M", "Toys"], ["HR@10", "NDCG@10"]])
    frame = pd.DataFrame([[0.4, 0.3, 0.2001, 0.1001], [0.5, 0.4, 0.2001, 0.2101]], ["Base", "New"], columns)
    frame.to_excel(tmp_path / "table.xlsx")
    for table in (frame, frame.T, tmp_path / "table.xlsx"):
        require_two_datasets(rv.check_table(table))
    assert rv.check_table(frame["Toys"])["model"].tolist() == ["Base", "New"]


def test_text_can_be_pasted_into_python_and_into_the_command():
    require_two_datasets(rv.check_table(TWO_DATASETS["LaTeX"]))
    assert "1 of 4" in CliRunner().invoke(main, ["check-table", "-"], input=TWO_DATASETS["LaTeX"]).output


def test_a_row_without_two_scores_is_not_checked(saved):
    table = saved("Model,HR@10,NDCG@10\nBig,OOM,OOM\nCited,0.2,-\nBlank,,\nBase,0.2,0.1\n")
    checked = rv.check_table(table)
    assert checked["is_possible"].isna().tolist() == checked["error"].isna().tolist() == [True, True, True, False]
    printed = CliRunner().invoke(main, ["check-table", str(table)]).output
    assert printed.count("not checked") == 3
    assert "0 of 1" in printed


def test_what_was_left_out_is_named(saved):
    table = saved("Model,HR@10,P@10,NDCG@10,MAP@10\nImproved GRU,0.2,0.02,0.1,0.9\nGain,1%,1%,2%,3%\n")
    with pytest.warns(rv.DataWarning, match="'P@10', 'MAP@10', 'Gain'"):
        assert rv.check_table(table)["Model"].tolist() == ["Improved GRU"]
    assert "MAP@10" in CliRunner().invoke(main, ["check-table", str(table)]).output.splitlines()[-1]


def test_p_is_refused_until_it_is_called_the_hit_rate_or_removed(saved):
    """MRR@20 is at most HR@20, so 40 and 44 must each move by 2 points."""
    text = "Model,P@20,MRR@10,MRR@20\nNew,40.00,44.00,44.00\n"
    with pytest.raises(rv.InputError, match="call it HR@20"):
        rv.check_table(saved(text))
    assert rv.check_table(saved(text.replace("P@", "HR@")))["error"].item() == pytest.approx(0.02)
    assert rv.check_table(pd.read_csv(saved(text)).drop(columns="P@20"))["is_possible"].item()


@pytest.mark.parametrize(
    ("text", "cause", "corrected"),
    [
        ("Model HR@10 N@10\nOur 2 0.20 0.10\n", "tab or a comma", "Model,HR@10,N@10\nOur 2,0.20,0.10\n"),
        ("Model,HR@10,N@10\nA,0,20,0,10\n", "more cells", 'Model,HR@10,N@10\nA,"0,20","0,10"\n'),
        ("|Model|HR@10|N@10|\n|-|-|-|\n|A|0.2|0.1|0.1|\n", "bars", "|Model|HR@10|N@10|\n|-|-|-|\n|A|0.2|0.1|\n"),
        ("M,Hits,Order\n,HR@10,N@10\nA,.2,.1\n", "remove the row", "M,HR@10,N@10\nA,.2,.1\n"),
        ("M,MRR,,HR@10\n,5,10,\nA,.1,.11,.3\n", "no heading", "M,MRR@5,MRR@10,HR@10\nA,.1,.11,.3\n"),
        ("M,HR@10,N@10\nA,200,100\n", "fraction or percentage", "M,HR@10,N@10\nA,20.0,10.0\n"),
        ("HR@10,N@10,HR@10,N@10\n.2,.1,.3,.2\n", "which dataset", "A,,B,\nHR@10,N@10,HR@10,N@10\n.2,.1,.3,.2\n"),
        (
            "M & HR@10 & N@10 \\\\\nA & 20 & 10% \\\\\nB & 30 & 20 \\\\\n",
            "percent sign",
            "M & HR@10 & N@10 \\\\\nA & 20 & 10\\% \\\\\nB & 30 & 20 \\\\\n",
        ),
    ],
)
def test_a_table_whose_columns_are_unclear_is_refused_and_the_advice_works(saved, text, cause, corrected):
    with pytest.raises(rv.InputError, match=cause):
        rv.check_table(saved(text))
    assert rv.check_table(saved(corrected))["is_possible"].all(skipna=False)
