"""What a report offers for pasting, through a real LaTeX engine."""

import re

import pytest
from helpers import compiled

import receval_nb as rv
from receval_nb.report.latex import escape_latex, unprintable

pytestmark = pytest.mark.figures

ODD = "[a_b] & 100% #1 $c$ ~^\\{λ}"


@pytest.fixture(scope="module")
def folder(data, split, tmp_path_factory):
    models = {
        "popularity": "popularity",
        ODD: "markov",
        "knn": "item_knn",
        "same": "item_knn",
        "random": "random",
        "svd": "svd",
    }
    checks = {"robustness": [ODD, "popularity"], "placebos": [ODD], "periods": 1}
    report = rv.Experiment(data, split, models, **checks).report(baseline="knn", margin=0.05)
    report.save(folder := tmp_path_factory.mktemp("latex"))
    return folder


def test_scores_carry_the_best_value_and_verdict_marks(folder):
    rows = {line.split(" & ")[0]: line for line in (folder / "tables/scores_at_10.tex").read_text().splitlines()}
    odd = next(line for line in rows.values() if "a\\_b" in line)
    assert re.search(r"\\textbf\{0\.\d+\}\$\\uparrow\$", odd) and r"$\approx$" in rows["same"]
    assert r"$\downarrow$" in rows["Random"] and "arrow" not in rows["knn"]


def test_figures_are_one_column_wide(folder):
    widths = [re.search(rb"MediaBox \[ 0 0 ([\d.]+)", path.read_bytes())[1] for path in folder.glob("figures/*.pdf")]
    assert len(widths) > 4 and {round(float(width) / 72, 2) for width in widths} == {3.33}


def test_tables_figures_and_methods_compile_and_fit_a_two_column_paper(folder):
    body = [r"\input{methods/methods}"]
    body += [rf"\input{{tables/{path.name}}}\clearpage" for path in sorted(folder.glob("tables/*.tex"))]
    body += [rf"\noindent\includegraphics{{figures/{path.name}}}\par" for path in sorted(folder.glob("figures/*.pdf"))]
    assert not re.findall(r"undefined|Overfull \\hbox.*|Missing character", compiled(folder, body, bibliography=True))
    assert "Sture Holm" in (folder / "paper.bbl").read_text()


def test_every_character_that_is_left_as_it_is_or_translated_compiles(tmp_path):
    text = " ".join(char for char in map(chr, range(0x20, 0x2600)) if not unprintable(char))
    assert "λ" in text and "Missing character" not in compiled(tmp_path, [escape_latex(text)])
