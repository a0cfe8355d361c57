"""The manual's examples run as they stand."""

import inspect
import re
import runpy
from pathlib import Path

import pytest
from scipy.sparse import csr_matrix

import receval_nb as rv

DOCS = Path(__file__).parents[2] / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(("number", "shows"), [(0, "Mine"), (1, "Recency"), (2, "Social")])
def test_the_examples_of_own_networks(number, shows, tmp_path, capsys):
    pytest.importorskip("torch")
    (script := tmp_path / "example.py").write_text(examples("own-network.md")[number])
    runpy.run_path(str(script))
    assert shows in capsys.readouterr().out


@pytest.mark.slow
def test_the_readme_leads_from_two_files_and_a_network_to_a_main_table(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["books", "films"]):
        rv.simulate(seed=seed, users=20, items=16, length=8).events.to_csv(f"{name}.csv", index=False)
    Path("example.py").write_text(examples("../README.md")[0])

    runpy.run_path("example.py")

    table = Path("reports/paper/tables/main.tex").read_text()
    assert all(word in table for word in ("books", "films", "Mine", "SASRec", "EASE")) and rv.verify("reports/books")


def test_the_example_of_an_own_model(capsys):
    exec(examples("own-model.md")[0], {})
    assert "Trending" in capsys.readouterr().out


def test_the_example_from_another_framework_scores_as_that_framework_does():
    pytest.importorskip("implicit")
    exec(examples("own-model.md")[1], made := {})
    experiment = rv.Experiment(made["data"], rv.NextItem(), [made["IALS"]()], seeds=[0])
    queries = experiment.split.test.queries
    histories = csr_matrix(queries.history_counts())

    theirs, _ = experiment.model("IALS").als.recommend(queries.users, histories, N=1, recalculate_user=True)

    assert list(experiment.run().top_items(1)["item"]) == list(experiment.split.train.item_ids[theirs[:, 0]])


def test_the_examples_of_an_experiment_run_in_turn(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    event_files = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples("experiments.md")), made := {})
    curves = event_files.EventAccumulator("data/curves").Reload()
    assert [each.step for each in curves.Scalars("validation/gru4rec, seed 0")] == [1, 2, 3]
    assert made["everything"].models == ["popularity", "markov", "svd", "item_knn"]
    assert "My analysis" in Path("reports/mine/report.html").read_text()


def test_the_api_reference_is_what_the_docstrings_give_and_has_every_export():
    pytest.importorskip("torch")
    page = runpy.run_path(str(DOCS / "api.py"))["page"]()

    assert page == (DOCS / "api.md").read_text(), "Run: make api"
    assert [name for name in rv.__all__ if not re.search(rf"^#+ rv\.{name}$", page, re.MULTILINE)] == []


def test_every_function_in_the_reference_documents_its_arguments_and_its_result():
    pytest.importorskip("torch")
    lacking = []
    for name, function in runpy.run_path(str(DOCS / "api.py"))["shown_functions"]().items():
        signature, text = inspect.signature(function), function.__doc__ or ""
        arguments = [each for each in signature.parameters if each not in ("self", "cls")]
        lacking += [f"{name}: {each}" for each in arguments if not re.search(rf"\b{each}\b", text)]
        if signature.return_annotation is not None and "Return" not in text:
            lacking.append(f"{name}: its result")
    assert lacking == []


def test_the_example_of_a_main_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("reports.md")[0], {})
    assert "delicious (simulated)" in (tmp_path / "reports/paper/tables/main.tex").read_text()


@pytest.mark.slow
def test_the_tutorial_runs_from_top_to_bottom(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    Path("example.py").write_text("\n".join(examples("tutorial.md")))
    runpy.run_path("example.py")
    assert "MyRec" in Path("reports/paper/tables/main.tex").read_text()
    assert "Mine without residual" in Path("reports/shop/tables/lead_over_variants.csv").read_text()


@pytest.mark.slow
def test_a_training_script_enters_the_main_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    train, predict, study = examples("other-code.md")
    Path("their_code").mkdir()
    Path("their_code/train.py").write_text(train)
    Path("their_code/predict.py").write_text(predict)
    exec(study, {})
    assert re.search(r"Theirs & \S*0\.\d+", Path("reports/paper/tables/main.tex").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "shows"),
    [
        ("behaviours.md", "behaviour shuffled"),
        ("side-information.md", "Contrastive content swapped"),
        ("checks.md", "Was the leader tuned no more than its rival?"),
    ],
)
def test_a_guide_s_opening_example(page, shows, tmp_path, capsys):
    pytest.importorskip("torch")
    (script := tmp_path / "example.py").write_text(examples(page)[0])
    runpy.run_path(str(script))
    assert shows in capsys.readouterr().out


@pytest.mark.parametrize(
    ("page", "shows"), [("method.md", "ndcg@50"), ("own-data.md", "as the user"), ("predictions.md", "0.5")]
)
def test_a_reference_page_s_opening_example(page, shows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(examples(page)[0], {})
    assert shows in capsys.readouterr().out


@pytest.mark.slow
def test_the_guide_on_exploring_ends_with_a_list_for_each_user(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples("exploring.md")), made := {})
    made["plt"].close("all")
    assert made["lists"].groupby("user").size().tolist() == [10] * 671  # the users of MovieLens's small release
    assert not rv.history("data/cache")["tested"].any()


def test_the_generative_example_learns_and_trains_once_for_both_beams(tmp_path):
    pytest.importorskip("torch")
    (script := tmp_path / "example.py").write_text(examples("rerankers.md")[1].rpartition("print(")[0])
    made, epochs = runpy.run_path(str(script)), []
    protocol, models = rv.NextItem(holdout="last"), ["random", made["model"]]
    experiment = rv.Experiment(made["data"], protocol, models, seeds=[0], on_epoch=lambda *told: epochs.append(told))

    chance, narrow, wide = experiment.run(strict=True).summary("recall@10")["value"]

    assert len(epochs) == len(experiment.results.runs[-1].curve) and min(narrow, wide) > 1.5 * chance
