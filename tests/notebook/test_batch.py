import os
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from click.testing import CliRunner
from helpers import check_page, command, evaluate

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.notebook.batch_plan import plan
from receval_nb.notebook.parameter_types import shipped_notebooks


def notebook(path, *sources, prose=""):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[0].metadata["tags"] = ["parameters"]
    cells += [nbformat.v4.new_markdown_cell(prose)] if prose else []
    kernel = {"name": "my-env", "display_name": "Absent", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


@pytest.mark.slow
def test_failed_and_killed_notebooks_stop_no_others_and_leave_nothing_finished(tmp_path, split, request):
    bodies = {"killed": "import os; os._exit(1)", "raises": "1 / 0", "quits": "raise SystemExit(0)", "idle": "pass"}
    earlier = rv.Report(evaluate(split, ["popularity"]))
    for name, body in bodies.items():
        notebook(tmp_path / f"{name}.ipynb", "out_dir = ''", body, "x = 1")
    earlier.save(tmp_path / "out/killed")
    prose = "# Mine\n![logo](https://example.invalid/a.png)<script>alert(1)</script>\n\n## Remarks\nKept."
    notebook(
        tmp_path / "good.ipynb",
        "x = 1",
        f"import os, sys; assert sys.executable == {sys.executable!r}; print(os.getcwd())",
        prose=prose,
    )
    (tmp_path / "batch.yml").write_text(f"runs: [{', '.join(f'{name}.ipynb' for name in [*bodies, 'good'])}]")

    done = command("receval", "run", "batch.yml", "--out", "out", cwd=tmp_path)
    assert done.returncode == 1 and "4 of 5 did not finish" in done.stderr and "memory" in done.stderr
    for name in bodies:
        assert sorted(p.name for p in (tmp_path / "out" / name).glob("[!.]*.*")) == sorted(
            ["error.txt", f"{name}.failed.ipynb"]
        )
    assert rv.verify(tmp_path / "out/killed/previous")
    assert CliRunner().invoke(main, ["render", str(tmp_path / "out/killed/killed.failed.ipynb")]).exit_code == 1
    browser = request.getfixturevalue("browser")
    assert str(tmp_path) not in check_page(browser, tmp_path / "out/good/report.html", 400, figures=0, shows="Kept.")
    assert (
        check_page(browser, tmp_path / "out/index.html", 400, figures=0, shows="ZeroDivisionError").count(" failed")
        == 4
    )


def test_a_misspelt_parameter_is_refused_before_anything_runs(tmp_path):
    result = CliRunner().invoke(main, ["run", "ciao", "-p", "sead", "3", "--out", tmp_path / "out"])
    assert result.exit_code == 1 and "'sead'. Did you mean 'seed'?" in result.output and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("runs: [ciao, {notebook: yelp, parameters: {seedz: 1}}]", "entry 2: There is no parameter 'seedz'"),
        ("parameters: {modles: svd}\nruns: [ciao]", "Did you mean 'models'"),
        ("runs: [caio]", "Did you mean 'ciao'"),
        ("runs: [ciao, ciao]", "is taken"),
        ("runs: [{notebook: ciao, name: ../up}]", "cannot name a folder"),
        ("runs: [{notebook: ciao, params: {}}]", "Did you mean 'parameters'"),
        ("runs: [{notebook: ciao, parameters: {seed: 1, seed: 2}}]", "given twice"),
        ("runs: [{notebook: ciao, parameters: {hide_seen: maybe}}]", "true or false"),
        ("runs: [{notebook: ciao, parameters: {seeds: [a]}}]", "whole number"),
        ("runs: [", "not valid YAML"),
        ("ciao", "key: value"),
    ],
)
def test_a_faulty_batch_is_refused(tmp_path, text, cause):
    (tmp_path / "batch.yml").write_text(text)
    with pytest.raises(rv.InputError, match=cause):
        plan(str(tmp_path / "batch.yml"), {}, None)


def test_values_get_their_declared_types_and_paths_their_own_folder(tmp_path):
    text = (
        "parameters: {seeds: '1,2'}\nruns: [{notebook: next_item, parameters: {name: 007, margin: 1e-3, "
        "events: ../log.csv}}]"
    )
    (tmp_path / "batch.yml").write_text(text)
    (job,) = plan(
        str(tmp_path / "batch.yml"), {"hide_seen": "false", "friends": "f.csv", "time_column": "no: 1"}, tmp_path
    ).entries
    assert job.parameters == {
        "seeds": [1, 2],
        "name": "007",
        "margin": 0.001,
        "events": str(tmp_path.parent / "log.csv"),
        "hide_seen": False,
        "friends": str(Path("f.csv").absolute()),
        "time_column": "no: 1",
        "out_dir": str(tmp_path / "next_item"),
    }


def test_a_path_written_in_a_notebook_is_the_same_file_from_the_root_and_from_notebooks(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    for folder in (tmp_path, tmp_path / "notebooks"):
        monkeypatch.chdir(folder)
        rv.start("ciao", namespace := {"data_dir": "data/ciao"})
        assert namespace["data_dir"] == str(tmp_path / "data/ciao")


def test_the_source_notebook_is_never_overwritten(tmp_path):
    notebook(tmp_path / "mine.ipynb", "x = 1")
    result = CliRunner().invoke(main, ["run", str(tmp_path / "mine.ipynb"), "--out", tmp_path])
    assert "would overwrite" in result.output and (tmp_path / "mine.ipynb").exists()


@pytest.mark.parametrize("path", sorted(shipped_notebooks()["ciao"].parent.glob("*.yml")), ids=lambda path: path.name)
def test_the_shipped_batches_are_valid(path):
    assert plan(str(path), {}, None).entries


@pytest.mark.slow
def test_a_finding_prints_where_output_has_a_windows_code_page(tmp_path):
    (tmp_path / "truth.csv").write_text("user,item\n" + "".join(f"u{n},a\n" for n in range(40)))
    for name, item in (("hits", "a"), ("misses", "b")):
        (tmp_path / f"{name}.csv").write_text("user,item,rank\n" + "".join(f"u{n},{item},1\n" for n in range(40)))
    words = ["score", "truth.csv", "hits.csv", "Δ=misses.csv", "-p", "cutoffs", "1", "-p", "focus", "Δ"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(
        [Path(sys.executable).with_name("receval"), *words], cwd=tmp_path, env=environment, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert b"difference -1.0" in done.stdout
