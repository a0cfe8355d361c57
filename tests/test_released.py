"""What release 1 offered and stored keeps working. Its files, in formats/1, are never written again."""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
import surface
from helpers import command

import receval_nb as rv
from receval_nb.models.names import make_model
from receval_nb.notebook.parameters import accepted, shipped_notebooks
from receval_nb.notebook.plan import plan

FORMAT_1 = Path(__file__).parent / "formats/1"
RELEASED = json.loads((FORMAT_1 / "surface.json").read_text())
REPORTS = ["ranking", "click", "focus", "grid"]


@pytest.fixture(scope="module")
def examples():
    pytest.importorskip("optuna")
    return surface.examples()


def require_same_calls(name, released, now):
    """Every call that fitted the released arguments still fits, and means the same."""
    named = [each for each in released if not each[1].startswith("VAR")]
    positional = [each for each in named if each[1] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional, name
    for argument, _, default in named:
        assert [each[2] for each in now if each[0] == argument] == [default], f"{name}: {argument}"
    known = [each[0] for each in released]
    assert all(each[0] in known or each[2] is not None or each[1].startswith("VAR") for each in now), name
    assert {each[1] for each in released if each[1].startswith("VAR")} <= {each[1] for each in now}, name


@pytest.mark.parametrize("kind", RELEASED["objects"])
def test_public_names_and_their_arguments(examples, kind):
    assert set(RELEASED["objects"][kind]) <= set(dir(examples[kind]))
    for name, released in RELEASED["objects"][kind].items():
        if released is not None:
            require_same_calls(name, released, surface.arguments(getattr(examples[kind], name)))


def test_commands_and_their_flags():
    now = surface.commands()
    for name, released in RELEASED["commands"].items():
        assert [each for each in now[name] if each in released] == released
        assert not any(required for *_, required in (each for each in now[name] if each not in released))


@pytest.mark.parametrize("name", RELEASED["notebooks"])
def test_every_parameter_of_a_notebook_is_taken(name):
    released = RELEASED["notebooks"][name]
    (entry,) = plan(name, released, None).entries
    assert set(entry.parameters) == set(released)


@pytest.mark.parametrize("name", [name for name in RELEASED["notebooks"] if name != "predictions"])
def test_a_notebook_s_defaults_give_the_released_protocol(name, data):
    def settled(defaults):
        kind = rv.Click if name in ("click", "amazon_electronics", "kuaivideo") else rv.NextItem
        study = (
            kind(**{field.name: defaults[field.name] for field in fields(kind) if field.name in defaults})
            .split(data)
            .study
        )
        return study.protocol

    released, now = RELEASED["notebooks"][name], accepted(shipped_notebooks()[name])
    assert settled(released) == settled(now)
    others = set(released) - {field.name for kind in (rv.NextItem, rv.Click) for field in fields(kind)}
    others -= {"preset", "models"}  # docs/upgrading.md has these
    assert {key: now[key] for key in others} == {key: released[key] for key in others}
    assert now["models"][: len(released["models"])] == released["models"]


@pytest.mark.parametrize("task", RELEASED["models"])
def test_built_in_models_keep_their_options_and_the_small_preset(task):
    pytest.importorskip("torch")
    for name, options in RELEASED["models"][task].items():
        model = make_model(name, task, {"preset": "small"})
        now = json.loads(json.dumps({field.name: getattr(model, field.name) for field in fields(model)}))
        assert {option: now[option] for option in options} == options, name


@pytest.mark.parametrize("name", ["study", "ciao_study"])
def test_a_study_folder_runs_and_gives_its_scores(name, tmp_path):
    folder = shutil.copytree(FORMAT_1 / name, tmp_path / name)
    done = command("receval", "run", "study.yml", "-p", "repeats", "spare", cwd=folder)
    assert done.returncode == 0, done.stderr
    scores = rv.Results.load(folder / "reports/study/first").summary("ndcg@10").set_index("model")["value"]
    assert scores.to_dict() == pytest.approx(json.loads((FORMAT_1 / "study_scores.json").read_text())[name], abs=1e-4)
    assert rv.verify(folder / "reports/study/first")


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_verifies_and_opens_whole(name):
    assert "by the earlier test" in rv.verify(FORMAT_1 / name)
    results = rv.Results.load(FORMAT_1 / name)
    stored = pd.DataFrame(json.loads((FORMAT_1 / name / "results.json").read_text())["summary"])
    assert results.summary()["value"].tolist() == pytest.approx(stored["value"].tolist())
    assert results.study.origin.simulated and len(results.by("history_length")) and results.study.audit
    assert results.has_grid == (name == "grid")


@pytest.mark.parametrize(("name", "metric"), [("export", "recall@10"), ("click_export", "auc")])
def test_an_exported_split_opens(name, metric):
    answers = pd.read_csv(FORMAT_1 / name / "answers/test.csv", dtype=str)
    oracle = answers[["query", "user", "item"]].assign(score=answers.get("label", 1))
    assert rv.score(FORMAT_1 / name, {"oracle": oracle}, complete=True).values("oracle", metric).mean() == 1
