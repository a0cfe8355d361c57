"""Every shipped notebook, through `receval run` or papermill."""

import base64
import json
import os
import re
import shlex
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import nbformat
import numpy as np
import pyarrow.parquet
import pytest
from helpers import check_page, command

import receval_nb as rv
from receval_nb.models.lookup import resolve
from receval_nb.notebook.batch_plan import plan
from receval_nb.notebook.notebook_files import accepted, shipped_notebooks

NOTEBOOKS = shipped_notebooks()
DATASETS = ["ciao", "delicious", "yelp", "amazon_electronics", "kuaivideo", "amazon_books"]
ODD = "<b>a_b & $c$"
MARK = "SECRET"
BROKEN = """
class Broken:
    def fit(self, train, *, seed, validate):
        raise KeyError(f"{__file__} has no vector for:{train.item_ids[0]}")

    def score(self, queries):
        pass
"""


def stored(folder):
    return json.loads((folder / "results.json").read_text())


def parameters(**values):
    return [word for name, value in values.items() for word in ("-p", name, value)]


def succeeds(*arguments, cwd, kernel=False):
    done = command(*arguments, cwd=cwd, kernel=kernel)
    assert done.returncode == 0, done.stderr
    return done


def on_stand_in(name, folder, *, kernel=False, **values):
    """Run a dataset's notebook, check what each must give, and return the page."""
    succeeds(
        "receval", "run", name, *parameters(simulated="true", **{"seeds": "0,1"} | values), cwd=folder, kernel=kernel
    )
    out = folder / "reports" / name
    page = (out / "report.html").read_text()
    assert stored(out)["dataset"]["simulated"] and 'class="banner"' in page and stored(out)["departures"]
    figures = [path.read_bytes() for path in out.glob("figures/*.pdf")]
    if kernel:  # publishers refuse Type 3 fonts
        assert figures and all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in figures)
    assert rv.verify(out) and list(out.glob("figures/own_1_*"))
    return page


def holding(folder, *words):
    """The files that hold one of these words, in Parquet and in a page's downloads too."""

    def text_of(path):
        text = path.read_bytes().decode(errors="replace")
        if path.suffix == ".parquet":
            return text + str(pyarrow.parquet.read_table(path).to_pydict())
        inside = re.findall(r"data:text/[\w;=-]+;base64,([\w+/=]+)", text)
        return text + "".join(base64.b64decode(each).decode() for each in inside)

    texts = {path: text_of(path) for path in folder.rglob("*") if path.is_file()}
    return [path for path, text in texts.items() if any(word in text for word in words)]


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if name != "compare"])
def test_notebooks_are_clean_and_take_the_promised_parameters(name):
    notebook = nbformat.read(NOTEBOOKS[name], as_version=4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.outputs or cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    protocol = rv.Click if name in ("click", "amazon_electronics", "kuaivideo") else rv.NextItem
    options = set() if name == "predictions" else {field.name for field in fields(protocol)}
    taken = accepted(NOTEBOOKS[name])
    assert options | {"out_dir", "models", "seeds", "baseline", "focus"} <= set(taken) and taken["ids"].default is False
    assert name in [*DATASETS, "next_item", "click", "predictions", "tour"], "add a test that runs this notebook"


@pytest.mark.parametrize(
    ("name", "values", "claim"),
    [
        ("delicious", {"robustness": "popularity"}, "STEN"),
        ("ciao", {}, "STEN"),
        ("yelp", {"periods": "1"}, "STEN"),
        ("amazon_electronics", {}, "the position encoding CAPE"),
        ("amazon_books", {}, "the position encoding CAPE"),
        ("amazon_books", {"task": "click"}, "the position encoding CAPE"),
    ],
    ids=str,
)
def test_a_paper_s_notebook_tests_that_paper_s_claim(name, values, claim, tmp_path):
    pytest.importorskip("torch")
    quick = {"preset": "small", "neural": "{epochs: 1, width: 8, length: 5, threads: 1}", "trials": "0", "periods": "0"}
    page = on_stand_in(name, tmp_path, **quick | values)
    report = stored(tmp_path / "reports" / name)
    assert f", {claim} is " in report["finding"] and bool(report["analyses"].get("periods")) == (name == "yelp")
    assert ("ties grouped" in page) == (name == "delicious") and f"receval fetch {name}" in page


@pytest.mark.slow
def test_sten_gets_its_published_score_and_explanation_in_the_ciao_notebook(tmp_path):
    pytest.importorskip("torch")
    neural, quick = "{epochs: 1, threads: 1, width: 8}", {"seeds": "0", "periods": "0", "ids": "true"}
    page = on_stand_in("ciao", tmp_path, kernel=True, models="markov,sten", neural=neural, explain_user="7", **quick)
    assert "0.1019" in page and "user 7" in page
    assert not holding(tmp_path / "reports", str(tmp_path.parent), sys.prefix)
    cells = nbformat.read(tmp_path / "reports/ciao/ciao.ipynb", as_version=4).cells
    assert cells[-1].outputs  # with ids, the executed notebook keeps them


def test_a_grid_with_positions_and_tuning_in_the_kuaivideo_notebook(tmp_path):
    pytest.importorskip("torch")
    grid = "{grid: {model: [din], encoding: [none, cape]}, search: {dropout: [0.0, 0.1]}}"
    options = {
        "seeds": "0",
        "periods": "0",
        "trials": "1",
        "context": "5",
        "neural": "{epochs: 1, width: 4, threads: 1}",
    }
    page = on_stand_in("kuaivideo", tmp_path, models=f"[popularity, {grid}]", show_positions="true", **options)
    assert "0.7460" in page and (tmp_path / "reports/kuaivideo/figures/positions.pdf").exists()
    assert stored(tmp_path / "reports/kuaivideo")["tuning"]


def test_the_tour_takes_a_csv_and_a_new_model_to_a_report(world, tmp_path):
    world.events.to_csv(tmp_path / "log.csv", index=False)
    given = parameters(events="log.csv", models="popularity", placebo_kinds="gaps")
    succeeds("receval", "run", "tour", *given, cwd=tmp_path)
    out = tmp_path / "reports/tour_log"
    assert "Recent" in stored(out)["finding"]
    assert "(validation)" in stored(out)["title"] and (out / "tables/placebos.csv").exists()
    assert {row["placebo"] for row in stored(out)["analyses"]["placebos"]["rows"]} == {"time gaps shuffled"}


def test_the_shipped_batches_name_models_that_can_be_made():
    pytest.importorskip("torch")
    for batch in NOTEBOOKS["tour"].parent.glob("*.yml"):
        for job in plan(str(batch), {}, None).entries:
            given = {name: each.default for name, each in accepted(job.notebook).items()} | job.parameters
            task = "click" if job.notebook.stem in ("click", "amazon_electronics", "kuaivideo") else "ranking"
            models = [
                {k: v for k, v in each.items() if k != "search"} if isinstance(each, dict) else each
                for each in given["models"]
            ]
            names = resolve(models or ["popularity"], task, {"preset": given["preset"]} | (given["neural"] or {}))
            assert {*given["robustness"], *given["placebos"]} <= {*names, "all"}


def test_a_notebook_without_its_data_says_how_to_get_it(tmp_path):
    done = command("receval", "run", "ciao", cwd=tmp_path)
    assert done.returncode == 1 and "receval fetch ciao" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "reports/ciao/results.json").exists()


def test_the_command_on_a_page_gives_that_very_report(world, tmp_path, browser):
    world.events.to_csv(tmp_path / "my log.csv", index=False)
    models = json.dumps(["popularity", {"model": "markov", "name": ODD}])
    options = parameters(events=tmp_path / "my log.csv", models=models, name="1.10", hide_seen="false")
    succeeds("receval", "run", "next_item", *options, "--out", "o{zz}", cwd=tmp_path, kernel=True)
    first = stored(out := tmp_path / "o{zz}")
    assert first["dataset"]["name"] == "1.10" and first["protocol"]["hide_seen"] is False
    succeeds(*shlex.split(first["provenance"]["command"]), "--out", out, cwd=tmp_path, kernel=True)
    assert stored(out) == first and not (out / "previous").exists()
    figures = (out / "report.html").read_text().count("<img")
    check_page(browser, out / "report.html", 400, figures=figures, shows=ODD)


def test_plain_papermill_gets_typed_values_and_fails_once_the_report_names_a_failed_model(world, tmp_path):
    (here := tmp_path / "notebooks").mkdir()
    world.events.to_csv(here / "log.csv", index=False)
    (here / "mine.py").write_text(BROKEN)
    options = parameters(events="log.csv", out_dir="out", cutoffs="[5,10]", hide_seen="false", seeds="0")
    options += parameters(models="popularity,markov,mine:Broken")
    done = command("papermill", NOTEBOOKS["next_item"], "ran.ipynb", *options, cwd=here)
    results, executed = stored(here / "out"), (here / "ran.ipynb").read_text()
    assert done.returncode == 1 and [row["model"] for row in results["failures"]] == ["Broken"]
    assert (results["protocol"]["cutoffs"], results["protocol"]["hide_seen"]) == ([5, 10], False)
    assert results["provenance"]["command"].startswith("receval run next_item -p events notebooks/log.csv")
    assert "\\r" not in executed and "jupyter.widget" not in executed and "<progress" not in executed
    succeeds("receval", "render", "ran.ipynb", cwd=here)
    assert (here / "ran.html").read_text() == (here / "out/report.html").read_text()


def test_the_click_notebook_on_labelled_rows(tmp_path):
    rv.load("kuaivideo", simulated=True).events.drop(columns="part").to_parquet(tmp_path / "rows.parquet")
    succeeds("receval", "run", "click", *parameters(events="rows.parquet", simulated="true"), cwd=tmp_path)
    scores = rv.Results.load(tmp_path / "reports/click_rows").summary("auc").set_index("model")["value"]
    assert scores["logistic"] > max(scores["popularity"], 0.5)


def test_the_score_command_runs_the_predictions_notebook_under_a_windows_code_page(tmp_path):
    tables = {"truth": "u,a,\nv,a,", "s0": "u,a,1\nv,a,1", "s1": "u,a,1\nv,b,1", "theirs": "u,b,1\nv,a,1"}
    for name, rows in tables.items():
        (tmp_path / f"{name}.csv").write_text("user,item,score\n" + rows)
    words = [Path(sys.executable).with_name("receval"), "score", "truth.csv", "Δ=s0.csv", "Δ=s1.csv", "theirs.csv"]
    done = subprocess.run(words, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True)
    assert done.returncode == 0 and rb"\u0394" in done.stdout, done.stderr
    summary = rv.Results.load(tmp_path / "reports/predictions_truth").summary("recall@1")
    assert summary[["model", "value", "seeds"]].to_numpy().tolist() == [["Δ", 0.75, 2], ["theirs", 0.5, 1]]


def test_a_new_study_writes_no_id_and_no_path_and_verifies_once_cloned(world, tmp_path, browser):
    succeeds("receval", "init", "study", cwd=tmp_path)
    study = tmp_path / "study"
    assert f"numpy=={np.__version__}" in (study / "requirements.txt").read_text()
    marked = world.events.assign(**{role: MARK + world.events[role].astype(str) for role in ("user", "item")})
    marked.to_csv(study / "data/example/events.csv", index=False)
    marked[:-200].to_parquet(tmp_path / "outside.parquet")
    (study / "mine.py").write_text(BROKEN)
    batch = (study / "study.yml").read_text().replace("# models:", "models:").replace("# focus:", "focus:")
    entry = "  - {{name: {}, notebook: notebooks/study.ipynb, parameters: {{events: {}, models: '{}'}}}}\n".format
    second = entry("second", tmp_path / "outside.parquet", "popularity,my_model:MyModel,mine:Broken")
    (study / "study.yml").write_text(batch + second + entry("third", "../outside.parquet", "mine:Broken"))

    done = command("receval", "run", "study.yml", cwd=study)
    assert done.returncode == 1 and MARK in done.stderr and (study / "reports/study/third/error.txt").exists()
    succeeds("receval", "compare", "reports/study/first", "reports/study/second", cwd=study)
    assert holding(study / "reports", MARK, str(tmp_path.parent), str(Path(rv.__file__).parent), sys.prefix) == []
    assert tmp_path / "outside.parquet" in holding(tmp_path, MARK)  # so the search can find it
    index = study / "reports/study/index.html"
    check_page(browser, index, 400, figures=index.read_text().count("<img"), shows="MyModel")
    assert 'href="../index.html"' in (study / "reports/study/first/report.html").read_text()

    commit = "-c user.name=test -c user.email=test@example.invalid commit -m study"
    for words in ("init", "add . :!reports/study/third", commit, "clone . ../clone"):
        subprocess.run(["git", *words.split()], cwd=study, check=True, capture_output=True)
    clone = tmp_path / "clone"
    assert not (clone / "data").exists() and rv.verify(clone / "reports/study")
    succeeds("receval", "run", "notebooks/compare.ipynb", cwd=clone)
    assert "MyModel" in (clone / "reports/compare/tables/main.tex").read_text()
    assert holding(clone / "reports/compare", MARK, str(tmp_path.parent)) == []


@pytest.mark.parametrize("runner", ["receval", pytest.param("papermill", marks=pytest.mark.slow)])
def test_a_copy_whose_variables_are_renamed_takes_every_parameter(runner, world, tmp_path):
    world.events.rename(columns={"user": "who"}).to_csv(tmp_path / "log.csv", index=False)
    renamed = re.sub(r"\b(given|rv|experiment)(?=[.\[]| =|\\n|\))", r"my_\1", NOTEBOOKS["next_item"].read_text())
    (copy := tmp_path / "mine.ipynb").write_text(renamed)
    assert "my_given = my_rv.start" in renamed and accepted(copy) == accepted(NOTEBOOKS["next_item"])
    options = parameters(events="log.csv", user_column="who", context="3", trials="0", baseline="markov", out_dir="out")
    start = ["receval", "run", copy] if runner == "receval" else ["papermill", copy, "ran.ipynb"]
    succeeds(*start, *options, *parameters(models="popularity,markov", placebos="markov"), cwd=tmp_path)
    report = stored(tmp_path / "out")
    assert (report["protocol"]["context"], report["baseline"]) == (3, "markov")
    assert "placebos" in report["analyses"]
