"""What each release offered and stored keeps working. Its files, in formats/N, are never written again.

Format 1 is commit a8fd281, and format 2 is commit 044b34c.
"""

import json
import shutil
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest
import surface
from helpers import command, edit, reseal

import receval_nb as rv
from receval_nb.models.lookup import make_model
from receval_nb.notebook.batch_plan import plan
from receval_nb.notebook.parameter_types import accepted, shipped_notebooks
from receval_nb.report.saved import writing
from receval_nb.report.sections import scores

FORMATS = Path(__file__).parent / "formats"
RELEASED = {release: json.loads((FORMATS / release / "surface.json").read_text()) for release in "12"}
REPORTS = ["1/ranking", "1/click", "1/focus", "1/grid", "2/focus", "2/grid", "2/beside"]
CLICK_NOTEBOOKS = ("click", "amazon_electronics", "kuaivideo")


def for_each(part, without=()):
    names = [(release, name) for release in RELEASED for name in RELEASED[release][part] if name not in without]
    return pytest.mark.parametrize(("release", "name"), names)


@pytest.fixture(scope="module")
def examples():
    pytest.importorskip("optuna")
    pytest.importorskip("torch")
    return surface.examples()


def require_same_calls(name, released, now):
    """Every call that fitted the released arguments still fits, and means the same."""
    if name == "Results":  # its `test` defaults to the current one; docs/upgrading.md has this
        released, now = ([each for each in arguments if each[0] != "test"] for arguments in (released, now))
    named = [each for each in released if not each[1].startswith("VAR")]
    positional = [each for each in named if each[1] != "KEYWORD_ONLY"]
    assert now[: len(positional)] == positional, name
    for argument, _, default in named:
        assert [each[2] for each in now if each[0] == argument] == [default], f"{name}: {argument}"
    known = [each[0] for each in released]
    assert all(each[0] in known or each[2] is not None or each[1].startswith("VAR") for each in now), name
    assert {each[1] for each in released if each[1].startswith("VAR")} <= {each[1] for each in now}, name


@for_each("objects")
def test_public_names_and_their_arguments(examples, release, name):
    members = RELEASED[release]["objects"][name]
    assert set(members) <= set(dir(examples[name]))
    for member, released in members.items():
        if released is not None:
            require_same_calls(member, released, surface.arguments(getattr(examples[name], member)))


@for_each("commands")
def test_commands_and_their_flags(release, name):
    released, now = RELEASED[release]["commands"][name], surface.commands()[name]
    assert [each for each in now if each in released] == released
    assert not any(required for *_, required in (each for each in now if each not in released))


@for_each("notebooks")
def test_every_parameter_of_a_notebook_is_taken(release, name):
    released = RELEASED[release]["notebooks"][name]
    (entry,) = plan(name, released, None).entries
    assert set(entry.parameters) == set(released)


@for_each("notebooks", without=("predictions", "compare"))
def test_a_notebook_s_defaults_give_the_released_protocol(release, name, data):
    def settled(defaults):
        kind = rv.Click if name in CLICK_NOTEBOOKS else rv.NextItem
        options = {field.name: defaults[field.name] for field in fields(kind) if field.name in defaults}
        return kind(**options).split(data).study.protocol

    released, now = RELEASED[release]["notebooks"][name], accepted(shipped_notebooks()[name])
    assert settled(released) == settled(now)
    others = set(released) - {field.name for kind in (rv.NextItem, rv.Click) for field in fields(kind)}
    others -= {"preset", "models"} if release == "1" else {"models"}  # docs/upgrading.md has these
    assert {key: now[key] for key in others} == {key: released[key] for key in others}
    assert now["models"][: len(released["models"])] == released["models"]


@pytest.mark.parametrize("task", ["ranking", "click"])
@pytest.mark.parametrize(("release", "preset"), [("1", "small"), ("2", "small"), ("2", "standard"), ("2", "paper")])
def test_built_in_models_keep_their_options_and_presets(release, preset, task):
    pytest.importorskip("torch")
    models = RELEASED[release]["models"] if preset == "small" else RELEASED[release]["presets"][preset]
    for name, options in models[task].items():
        model = make_model(name, task, {"preset": preset})
        now = json.loads(json.dumps({field.name: getattr(model, field.name) for field in fields(model)}))
        assert {option: now[option] for option in options} == options, name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "name", "parameter"),
    [
        ("1", "study", ["repeats", "spare"]),
        ("1", "ciao_study", ["repeats", "spare"]),
        ("2", "study", ["models", '[popularity, sequential_rules, ease, svd, "my_model:MyModel"]']),
    ],
)
def test_a_study_folder_runs_and_gives_its_scores(release, name, parameter, tmp_path):
    folder = shutil.copytree(FORMATS / release / name, tmp_path / name)
    done = command("receval", "run", "study.yml", "-p", *parameter, cwd=folder)
    assert done.returncode == 0, done.stderr
    found = rv.Results.load(folder / "reports/study/first").summary("ndcg@10").set_index("model")["value"]
    released = json.loads((FORMATS / release / "study_scores.json").read_text())[name]
    assert found.to_dict() == pytest.approx(released, abs=1e-4)
    assert rv.verify(folder / "reports/study/first")


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_verifies_and_opens_whole(name):
    said = rv.verify(FORMATS / name)
    assert said.startswith("Verified") and ("by the earlier test" in said or name[0] != "1")
    results = rv.Results.load(FORMATS / name)
    stored = pd.DataFrame(json.loads((FORMATS / name / "results.json").read_text())["summary"])
    assert results.summary()["value"].tolist() == pytest.approx(stored["value"].tolist())
    assert results.study.origin.simulated and len(results.by("history_length")) and results.study.audit
    assert results.has_grid == name.endswith(("grid", "beside"))


@pytest.mark.parametrize("name", [*REPORTS, "today"])
def test_a_report_outlives_a_new_wording_and_a_forged_row_does_not(name, small_report, tmp_path, monkeypatch):
    folder = shutil.copytree(small_report[1] if name == "today" else FORMATS / name, tmp_path / "copy")
    monkeypatch.setattr(scores, "HOLM", f"{scores.HOLM} ")
    if name == "today":  # so the edit is one that matters
        with pytest.raises(rv.InputError, match="does not show the table significance"):
            rv.verify(folder)
    monkeypatch.setattr(writing, "WORDING", writing.WORDING + 1)
    assert "checked by hash alone" in rv.verify(folder)

    edit(folder, lambda stored: stored["summary"][0].update(value=0.987))
    reseal(folder)
    with pytest.raises(rv.InputError, match="value is 0.987, but the outcomes give"):
        rv.verify(folder)


def test_format_2_is_drawn_again_with_all_that_was_asked_of_it(tmp_path):
    rv.report.reopen(FORMATS / "2/focus").save(tmp_path)
    old, new = (json.loads((folder / "results.json").read_text()) for folder in (FORMATS / "2/focus", tmp_path))
    kept = ["focus", "margin", "departures", "published", "failures", "untried_shortcuts", "summary"]
    assert {key: new[key] for key in kept} == {key: old[key] for key in kept}
    assert set(new["analyses"]) >= set(old["analyses"]) and new["tuning"]["chosen"] == {"ease": {"recency": 0.8}}
    assert "the tables and the finding" in rv.verify(tmp_path)

    page, methods = ((tmp_path / name).read_text() for name in ("report.html", "methods/methods.tex"))
    assert '.<span class="advice"> Keep some with where=' in page
    assert (
        r"Sequential rules (variant)~\cite{ludewig2018}, EASE (variant)~\cite{steck2019}, STEN~\cite{li2021}" in methods
    )
    assert "STEN and timeless read the last 50 events" in methods


@pytest.mark.parametrize(("name", "shown"), [("grid", "DIN + CAPE"), ("beside", "Cosine SASRec (blocks=1) + RoPE")])
def test_a_format_2_grid_keeps_its_names_and_its_claim(name, shown):
    report = rv.report.reopen(FORMATS / "2" / name)
    stored = json.loads((FORMATS / "2" / name / "results.json").read_text())
    assert shown in repr(report.methods())
    assert (
        report.finding().record["finding"].partition(" (difference")[0]
        == stored["finding"].partition(" (difference")[0]
    )


def test_a_main_table_verifies():
    assert rv.verify(FORMATS / "2/across").startswith("Verified")


@pytest.mark.parametrize("release", RELEASED)
@pytest.mark.parametrize(("name", "metric"), [("export", "recall@10"), ("click_export", "auc")])
def test_an_exported_split_opens(release, name, metric):
    answers = pd.read_csv(FORMATS / release / name / "answers/test.csv", dtype=str)
    oracle = answers[["query", "user", "item"]].assign(score=answers.get("label", 1))
    assert rv.score(FORMATS / release / name, {"oracle": oracle}, complete=True).values("oracle", metric).mean() == 1
