import shutil
import sys
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase

import nbformat
import pytest
from click.testing import CliRunner
from helpers import check_page, command

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.notebook.batch_plan import plan
from receval_nb.notebook.notebook_files import shipped_notebooks


def notebook(path, *sources, prose=""):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    cells[0].metadata["tags"] = ["parameters"]
    cells += [nbformat.v4.new_markdown_cell(prose)] if prose else []
    kernel = {"name": "my-env", "display_name": "Absent", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


def nested(value):
    """Twenty-five levels, each of which names the one before."""
    return "\n".join(f"{name}: &{name} {value.format(before)}" for before, name in pairwise(ascii_lowercase))


@pytest.mark.slow
def test_a_killed_notebook_without_ids_is_kept_with_its_parameters(tmp_path):
    notebook(tmp_path / "killed.ipynb", "out_dir = ''\nwidth = 1", "import os; os._exit(1)")
    done = command("receval", "run", "killed.ipynb", "-p", "width", "7", "--out", "out", cwd=tmp_path, kernel=True)
    assert done.returncode == 1 and "width = 7" in (tmp_path / "out/killed.failed.ipynb").read_text()


@pytest.mark.slow
def test_failed_and_killed_notebooks_stop_no_others_and_lose_no_report(tmp_path, small_report, request):
    saves = f"import receval_nb as rv; rv.report.reopen({str(small_report[1])!r}).save(out_dir)"
    bodies = {
        "killed": "import os; os._exit(1)",
        "late": f"{saves}; 1 / 0",
        "quits": "raise SystemExit(0)",
        "idle": "0",
    }
    for name, body in bodies.items():
        notebook(tmp_path / f"{name}.ipynb", "out_dir = ''\nids = True", body, "x = 1")
    out = tmp_path / "out"
    shutil.copytree(small_report[1], out / "killed")
    prose = "# Mine\n![logo](https://example.invalid/a.png)<script>alert(1)</script>\n\n## Remarks\nKept."
    body = f"import os, sys; assert sys.executable == {sys.executable!r}; print(os.getcwd())"
    notebook(tmp_path / "good.ipynb", "ids = True", body, prose=prose)
    (tmp_path / "batch.yml").write_text(f"runs: [{', '.join(f'{name}.ipynb' for name in [*bodies, 'good'])}]")

    done = command("receval", "run", "batch.yml", "--out", "out", cwd=tmp_path, kernel=True)
    assert done.returncode == 1 and "4 of 5 did not finish" in done.stderr and "memory" in done.stderr
    assert all(
        (out / name / "error.txt").exists() and (out / name / f"{name}.failed.ipynb").exists() for name in bodies
    )
    assert rv.verify(out / "killed") and rv.verify(out / "late")
    with pytest.raises(rv.InputError, match="killed"):  # its earlier report does not pass for this run's
        rv.across([out])
    assert CliRunner().invoke(main, ["render", str(out / "killed/killed.failed.ipynb")]).exit_code == 1
    assert [path for path in out.rglob("*.*") if str(tmp_path.parent).encode() in path.read_bytes()] == []

    kept = (out / "late/results.json").stat().st_mtime_ns
    assert (
        command("receval", "run", "batch.yml", "--out", "out", "--only", "good", cwd=tmp_path, kernel=True).returncode
        == 0
    )
    assert (out / "late/results.json").stat().st_mtime_ns == kept
    browser = request.getfixturevalue("browser")
    check_page(browser, out / "good/report.html", 400, figures=0, shows="Kept.")
    assert check_page(browser, out / "index.html", 400, figures=0, shows="ZeroDivisionError").count(" failed") == 4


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
        ("a: &a [x, x, x, x, x, x, x, x, x]\n" + nested("[*{0}, *{0}, *{0}, *{0}, *{0}, *{0}, *{0}]"), "aliases"),
        ("a: &a {x: 1}\n" + nested("{{<<: [*{0}, *{0}, *{0}, *{0}, *{0}, *{0}, *{0}]}}"), "aliases"),
        ("runs: &runs [*runs]", "aliases"),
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


@pytest.mark.parametrize("text", ["1.10", "007", "1e3", "1_000", "true", "no", "2024-01-01", "12:30", "0x1F", ".inf"])
def test_a_name_stays_as_it_was_typed_wherever_it_stands(tmp_path, text):
    (tmp_path / "batch.yml").write_text(
        """
title: NAME
runs:
  - name: NAME
    notebook: next_item
    parameters:
      name: NAME
      events: NAME
      where: {version: [NAME]}
      models: [{model: ease, name: NAME, recency: 1.10}, {model: svd, variant_of: NAME, optional: true}]
      robustness: [NAME]
      protocols: {NAME: {hide_seen: false}}
  - {notebook: compare, parameters: {labels: {NAME: NAME}, focus: NAME}}
""".replace("  - name: NAME", f"  - name: {text.strip('.')}").replace("NAME", text)
    )
    planned = plan(str(tmp_path / "batch.yml"), {"focus": text, "names": f"{text},b"}, tmp_path)
    study, compare = (entry.parameters for entry in planned.entries)
    assert (planned.title, planned.entries[0].name) == (text, text.strip("."))
    assert study == {
        "name": text,
        "events": str(tmp_path / text),
        "where": {"version": [text]},
        "models": [
            {"model": "ease", "name": text, "recency": 1.1},
            {"model": "svd", "variant_of": text, "optional": True},
        ],
        "robustness": [text],
        "protocols": {text: {"hide_seen": False}},
        "focus": text,
        "out_dir": str(tmp_path / text.strip(".")),
    }
    assert (compare["labels"], compare["names"], compare["focus"]) == ({text: text}, [text, "b"], text)


def test_each_log_gets_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = [{"events": name} for name in ("a.csv", "data/b.v2.csv.gz", "data/x/events.csv", "data/y/events.csv")]
    given += [{"events": "a.csv", "name": "../My shop"}, {"dataset": "movielens"}, {"events": "/home/ann/log.csv"}]
    folders = [plan("next_item", each, None).folder for each in given]
    names = ["a", "b", "x_events", "y_events", "My_shop", "movielens", "log"]
    assert folders == [tmp_path / f"reports/next_item_{name}" for name in names]


def test_the_source_notebook_is_never_overwritten(tmp_path):
    notebook(tmp_path / "mine.ipynb", "x = 1")
    result = CliRunner().invoke(main, ["run", str(tmp_path / "mine.ipynb"), "--out", tmp_path])
    assert "would overwrite" in result.output and (tmp_path / "mine.ipynb").exists()


@pytest.mark.parametrize("path", sorted(shipped_notebooks()["ciao"].parent.glob("*.yml")), ids=lambda path: path.name)
def test_the_shipped_batches_are_valid(path):
    assert plan(str(path), {}, None).entries
