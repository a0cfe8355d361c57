"""The study folders of each release upgrade, and then give the scores that they gave."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner
from helpers import command

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.notebook.parameter_types import accepted, code_cells, declared, shipped_notebooks

FORMATS = Path(__file__).parent / "formats"
STUDIES = sorted(path.parent.relative_to(FORMATS).as_posix() for path in FORMATS.glob("[123]/*/study.yml"))


def upgraded(folder):
    result = CliRunner().invoke(main, ["upgrade", str(folder)])
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize("name", STUDIES)
def test_every_parameter_is_carried_and_the_original_is_kept(name, tmp_path):
    folder = shutil.copytree(FORMATS / name, tmp_path / "study")
    assert "changed" not in upgraded(folder)
    for old in (FORMATS / name).glob("notebooks/*.ipynb"):
        new = folder / "notebooks" / old.name
        assert new.with_suffix(f".format{name[0]}.ipynb").read_bytes() == old.read_bytes()
        carried = {key: value for key, value in declared(old).items() if key not in ("ids", "other_ties")}
        carried |= {"holdout": "last"} if "holdout" in carried else {}
        assert carried.items() <= accepted(new).items() and not declared(new).get("ids")
        assert declared(new).get("repeats") == ("spare" if name[0] == "1" else None)
        nbformat.validate(nbformat.read(new, 4))
    before = {path: path.read_bytes() for path in folder.rglob("*.ipynb")}
    upgraded(folder)
    assert {path: path.read_bytes() for path in folder.rglob("*.ipynb")} == before


def test_a_user_s_own_parameters_are_carried_and_their_cells_are_listed(tmp_path):
    folder = shutil.copytree(FORMATS / "3/study", tmp_path / "study")
    notebook = nbformat.read(path := folder / "notebooks/study.ipynb", 4)
    first = notebook.cells[1].source.replace('other_ties = ""', 'other_ties = "group"')
    notebook.cells[1].source = first.replace('like = ""', 'like = "s3rec"') + (
        '\nnegatives = 99\nrate = 0.5\nmodels = models[:1]\nmodels += [{"model": "ease", "recency": rate}]'
    )
    notebook.cells[8].source = 'field = given.models("svd")'
    notebook.cells.append(nbformat.v4.new_markdown_cell("My remarks"))
    nbformat.write(notebook, path)
    (folder / "more.yml").write_text("runs: [{notebook: delicious, parameters: {other_ties: file}}]")

    said = upgraded(folder)
    listed = [line for line in said.splitlines() if line.strip().startswith("- cell")]
    assert len(listed) == 2 and "given.models" in listed[0] and "My remarks" in listed[1]
    assert said.count("more.yml") == 2 and "study.yml" not in said
    exec(code_cells(path, "parameters")[0], values := {})
    assert values["models"] == ["random", {"model": "ease", "recency": 0.5}]
    assert (values["negatives"], values["metric"], values["robustness"]) == (99, "ndcg@10", ["all"])
    assert list(values["protocols"].values()) == [{"ties": "group"}]
    assert code_cells(path)[1:] == code_cells(shipped_notebooks()["next_item"])[1:]


def test_a_model_that_was_an_ablation_by_its_name_stays_one(tmp_path):
    folder = shutil.copytree(FORMATS / "1/ciao_study", tmp_path / "study")
    rivals = ["sten", {"model": "svd", "name": "stencil"}, {"model": "sasrec", "width": 8}]
    ablations = [{"model": "sten", "time": False}, {"model": "sten", "graph": False, "name": "sten alone"}]
    notebook = nbformat.read(path := folder / "notebooks/study.ipynb", 4)
    notebook.cells[1].source = re.sub("(?m)^models = .*", f"models = {rivals + ablations}", notebook.cells[1].source)
    nbformat.write(notebook, path)
    upgraded(folder)
    assert declared(path)["models"] == rivals + [each | {"variant_of": "sten"} for each in ablations]


@pytest.mark.slow
def test_a_notebook_that_was_not_upgraded_says_what_to_run(tmp_path):
    folder = shutil.copytree(FORMATS / "3/study", tmp_path / "study")
    done = command("receval", "run", "study.yml", cwd=folder)
    assert done.returncode == 1 and "receval upgrade" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_an_upgraded_study_gives_its_scores(name, tmp_path):
    folder = shutil.copytree(FORMATS / name, tmp_path / "study")
    upgraded(folder)
    models = ["-p", "models", '[popularity, sequential_rules, ease, svd, "my_model:MyModel"]'] if name[0] == "2" else []
    done = command("receval", "run", "study.yml", *models, cwd=folder)
    assert done.returncode == 0, done.stderr
    found = rv.Results.load(folder / "reports/study/first").summary("ndcg@10").set_index("model")["value"]
    released = json.loads((FORMATS / name[0] / "study_scores.json").read_text())[name[2:]]
    assert set(found.index) == set(released)
    released.pop("random", None)  # it now has its expected value, as the upgrade says
    assert found[list(released)].to_dict() == pytest.approx(released, abs=1e-4)


@pytest.mark.slow
def test_a_study_of_format_4_runs_unchanged(tmp_path):
    folder = shutil.copytree(FORMATS / "4/study", tmp_path / "study")
    done = command("receval", "run", "study.yml", cwd=folder)
    assert done.returncode == 0, done.stderr
    # The default protocol has changed since, so the scores are those of the same study from Python.
    released = json.loads((FORMATS / "4/study_scores.json").read_text())["study"]
    direct = rv.Experiment(rv.read_log(folder / "data/example/events.csv"), rv.NextItem(), list(released)).validate()
    assert rv.Results.load(folder / "reports/study/first").summary().equals(direct.summary())
