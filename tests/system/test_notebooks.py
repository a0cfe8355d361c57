"""Every shipped notebook, through papermill."""

import json
import shlex
import subprocess
from dataclasses import fields

import nbformat
import numpy as np
import pytest
from helpers import check_page, command

import receval_nb as rv
from receval_nb.models.lookup import resolve
from receval_nb.notebook.batch_plan import plan
from receval_nb.notebook.parameter_types import accepted, declared, shipped_notebooks

NOTEBOOKS = shipped_notebooks()
DATASETS = ["ciao", "delicious", "yelp", "amazon_electronics", "kuaivideo", "amazon_books"]
ODD = "<b>a_b & $c$"


def stored(folder):
    return json.loads((folder / "results.json").read_text())


def succeeds(*arguments, cwd):
    done = command(*arguments, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if name != "compare"])
def test_notebooks_are_clean_and_take_the_promised_parameters(name):
    notebook = nbformat.read(NOTEBOOKS[name], as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert any("def " in cell.source for cell in code) == (name == "tour")  # where the reader writes a model
    protocol = rv.Click if name in ("click", "amazon_electronics", "kuaivideo") else rv.NextItem
    options = set() if name == "predictions" else {field.name for field in fields(protocol)}
    assert options | {"out_dir", "models", "seeds", "baseline", "focus"} <= set(accepted(NOTEBOOKS[name]))
    assert len(code) <= 12 and (name == "predictions" or "Your own model goes" in NOTEBOOKS[name].read_text())
    assert name in [*DATASETS, "next_item", "click", "predictions", "tour"], "add a test that runs this notebook"


@pytest.mark.parametrize(
    "arguments", [*([name] for name in DATASETS), ["amazon_books", "-p", "task", "click"]], ids=" ".join
)
def test_dataset_notebooks_run_on_their_stand_ins(arguments, tmp_path):
    succeeds(
        "receval", "run", *arguments, "-p", "simulated", "true", "-p", "seeds", "0,1", "--out", "out", cwd=tmp_path
    )
    results, page = stored(tmp_path / "out"), (tmp_path / "out/report.html").read_text()
    assert results["dataset"]["simulated"] and 'class="banner"' in page and "Differences from the paper" in page
    assert page.count("<h3>Data</h3>") == 1 and "rv.evaluate" not in page
    assert any(row["verdict"] == "better" for row in results["comparisons"])
    assert rv.verify(tmp_path / "out") and "What each leak is worth" in page and "For whom?" in page
    figures = [path.read_bytes() for path in tmp_path.glob("out/figures/*.pdf")]
    assert figures and all(b"/FontFile2" in pdf and b"/Type3" not in pdf for pdf in figures)  # publishers refuse Type 3
    assert ("ties grouped" in page) == (arguments == ["delicious"])
    cells = nbformat.read(tmp_path / f"out/{arguments[0]}.ipynb", as_version=4).cells
    assert [bool(cell.outputs) for cell in cells if cell.cell_type == "code"] == [False, False, *[True] * 11]


def test_sten_gets_its_verdict_ablation_and_explanation_in_the_ciao_notebook(tmp_path):
    pytest.importorskip("torch")
    options = {"simulated": "true", "models": "[markov, sten, {model: sten, mutual: false}]", "seeds": "0"}
    options |= {
        "neural": "{epochs: 2, threads: 1, width: 8}",
        "explain_user": "7",
        "placebos": "sten",
        "robustness": "markov",
    }
    succeeds("receval", "run", "ciao", *(word for pair in options.items() for word in ("-p", *pair)), cwd=tmp_path)
    page = (tmp_path / "reports/ciao/report.html").read_text()
    for words in (
        "best rival, Markov",
        "sten(mutual=False)",
        "0.1019",
        "Learning curves",
        "For user 7",
        "torch 2",
        "friends rewired",
        "global time",
    ):
        assert words in page
    assert page.count('class="lead">On ') == 1  # the opening that the later checks added to, and no other


def test_a_grid_with_positions_and_tuning_in_the_kuaivideo_notebook(tmp_path):
    pytest.importorskip("torch")
    grid = "{grid: {model: [din, bst], encoding: [none, cape]}, search: {dropout: [0.0, 0.1]}}"
    options = {"simulated": "true", "models": f"[popularity, {grid}]", "seeds": "0", "trials": "1", "context": "5"}
    options |= {"neural": "{epochs: 1, width: 4, threads: 1}", "show_positions": "true"}
    succeeds("receval", "run", "kuaivideo", *(word for pair in options.items() for word in ("-p", *pair)), cwd=tmp_path)
    page = (tmp_path / "reports/kuaivideo/report.html").read_text()
    for words in ("Position encodings", "2 backbones", "Positions in one history", "budget of 1 trial", "0.7460"):
        assert words in page


def test_the_tour_takes_a_csv_and_a_new_model_to_a_report(world, tmp_path):
    world.events.to_csv(tmp_path / "log.csv", index=False)
    succeeds("receval", "run", "tour", "-p", "events", "log.csv", cwd=tmp_path)
    page = (tmp_path / "reports/tour/report.html").read_text()
    assert (
        "a drop is shown for Recent" in page
        and "Under other protocols" in page
        and rv.verify(tmp_path / "reports/tour")
    )


def test_the_shipped_batches_name_models_that_can_be_made():
    pytest.importorskip("torch")
    for batch in NOTEBOOKS["tour"].parent.glob("*.yml"):
        for job in plan(str(batch), {}, None).entries:
            given = declared(job.notebook) | job.parameters
            task = "click" if job.notebook.stem in ("click", "amazon_electronics", "kuaivideo") else "ranking"
            models = [
                {k: v for k, v in each.items() if k != "search"} if isinstance(each, dict) else each
                for each in given["models"]
            ]
            names = resolve(models or ["popularity"], task, {"preset": given["preset"]} | given["neural"])
            assert {*given["robustness"], *given["placebos"]} <= {*names, "all"}


def test_a_notebook_without_its_data_says_how_to_get_it(tmp_path):
    done = command("receval", "run", "ciao", cwd=tmp_path)
    assert done.returncode == 1 and "receval fetch ciao" in done.stderr and "Traceback" not in done.stderr
    assert str(tmp_path / "data/ciao") in done.stderr and not (tmp_path / "reports/ciao/results.json").exists()


def test_an_own_log_and_model_give_a_blind_page_whose_command_reproduces_it(world, tmp_path, request):
    world.events.to_csv(tmp_path / "my log.csv", index=False)
    (tmp_path / "mine.py").write_text("from receval_nb.models.counting import Markov\nclass Mine(Markov): pass\n")
    models = json.dumps(["popularity", {"model": "mine:Mine", "name": ODD}])
    options = [
        "-p",
        "events",
        tmp_path / "my log.csv",
        "-p",
        "models",
        models,
        "-p",
        "simulated",
        "true",
        "-p",
        "name",
        "007",
    ]
    succeeds("receval", "run", "next_item", *options, "--out", "o{zz}", cwd=tmp_path)
    first, page = stored(tmp_path / "o{zz}"), tmp_path / "o{zz}/report.html"
    assert first["dataset"]["name"] == "007" and str(tmp_path) not in page.read_text() + json.dumps(first)
    again = succeeds(*shlex.split(first["provenance"]["command"]), cwd=tmp_path)
    # A quick model of one's own runs again, and its time is among the hashed files.
    assert stored(tmp_path / "reports/next_item") | {"hashes": {}} == first | {"hashes": {}}
    assert again.stderr.count("cached") == 1
    text = check_page(request.getfixturevalue("browser"), page, 400, figures=8, shows=ODD)
    order = [
        page.read_text().index(f">{title}</h")
        for title in ("Scores", "Against Popularity", "Scores by cut-off", "Data", "Methods", "Reproducing this")
    ]
    assert order == sorted(order) and "beats Popularity" in text


def test_plain_papermill_gets_typed_values_and_a_quiet_log(world, tmp_path):
    (here := tmp_path / "notebooks").mkdir()
    world.events.to_csv(here / "log.csv", index=False)
    options = ["-p", "events", "log.csv", "-p", "out_dir", "out", "-p", "cutoffs", "[5,10]", "-p", "hide_seen", "false"]
    done = succeeds(
        "papermill",
        NOTEBOOKS["next_item"],
        "ran.ipynb",
        *options,
        "-p",
        "models",
        "popularity,markov",
        "--log-output",
        cwd=here,
    )
    protocol, executed = stored(here / "out")["protocol"], (here / "ran.ipynb").read_text()
    assert (protocol["cutoffs"], protocol["hide_seen"]) == ([5, 10], False)
    assert "\\r" not in executed and "jupyter.widget" not in executed and "<progress" not in executed
    assert "[2/2] markov" in done.stderr
    succeeds("receval", "render", "ran.ipynb", cwd=here)
    assert (here / "ran.html").read_text() == (here / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("option", "cause"), [(["sead", "3"], "Did you mean 'seed'"), (["name", "007"], "pass it with -r")]
)
def test_plain_papermill_refuses_what_it_would_get_wrong(tmp_path, option, cause):
    done = command("papermill", NOTEBOOKS["next_item"], "ran.ipynb", "-p", *option, cwd=tmp_path)
    assert done.returncode == 1 and cause in done.stderr


def test_the_click_notebook_on_labelled_rows(tmp_path):
    rv.load("kuaivideo", simulated=True).events.drop(columns="part").to_parquet(tmp_path / "rows.parquet")
    succeeds(
        "receval",
        "run",
        "click",
        "-p",
        "events",
        "rows.parquet",
        "-p",
        "simulated",
        "true",
        "--out",
        "out",
        cwd=tmp_path,
    )
    assert "Logistic beats the runner-up, Popularity, with AUC" in stored(tmp_path / "out")["finding"]
    assert (tmp_path / "out/figures/calibration.pdf").exists()


def test_the_score_command_runs_the_predictions_notebook(tmp_path):
    for name, rows in {
        "truth": "u,a,\nv,a,",
        "s0": "u,a,1\nv,a,1",
        "s1": "u,a,1\nv,b,1",
        "theirs": "u,b,1\nv,a,1",
    }.items():
        (tmp_path / f"{name}.csv").write_text("user,item,score\n" + rows)
    succeeds("receval", "score", "truth.csv", "mine=s0.csv", "mine=s1.csv", "theirs.csv", "--out", "out", cwd=tmp_path)
    recalls = [
        (row["model"], row["value"], row["seeds"])
        for row in stored(tmp_path / "out")["summary"]
        if row["metric"] == "recall@1"
    ]
    assert recalls == [("mine", 0.75, 2), ("theirs", 0.5, 1)]


def test_a_new_study_on_two_datasets_gives_a_main_table_and_verifies_once_cloned(tmp_path, request):
    succeeds("receval", "init", "study", cwd=tmp_path)
    study = tmp_path / "study"
    rv.simulate(seed=1).events.to_csv(study / "data/second.csv", index=False)
    batch = (study / "study.yml").read_text().replace("# models:", "models:").replace("# focus:", "focus:")
    second = "  - {name: second, notebook: notebooks/study.ipynb, parameters: {events: data/second.csv}}\n"
    (study / "study.yml").write_text(batch + second)
    succeeds("receval", "run", "study.yml", cwd=study)
    browser = request.getfixturevalue("browser")
    assert "MyModel" in check_page(browser, study / "reports/study/index.html", 400, figures=1, shows="Main table")
    assert 'href="../index.html"' in (study / "reports/study/first/report.html").read_text()
    assert f"numpy=={np.__version__}" in (study / "requirements.txt").read_text()

    for words in (
        "init",
        "add .",
        "-c user.name=test -c user.email=test@example.invalid commit -m study",
        "clone . ../clone",
    ):
        subprocess.run(["git", *words.split()], cwd=study, check=True, capture_output=True)
    clone = tmp_path / "clone"
    assert not (clone / "data").exists() and rv.verify(clone / "reports/study").count("Verified") == 2
    assert set(rv.Results.load(clone / "reports/study/first").user_ids.str[0]) == {"#"}
    succeeds("receval", "run", "compare", "-p", "reports", "reports/study", cwd=clone)
    assert {row["model"] for row in stored(clone / "reports/compare")["across"]["table"]} >= {"MyModel", "ease"}
    (clone / "reports/study/second/tables/rivals.csv").write_text("changed")
    with pytest.raises(rv.InputError, match="second: tables/rivals.csv was changed"):
        rv.verify(clone / "reports/study")
