"""An output folder never costs a user a file or a report."""

import json
import shutil
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.notebook.batch_runner import write_index
from receval_nb.report.saved import folder, writing

FORMATS = Path(__file__).parents[1] / "released/formats"


def save(place, text, *, ids=False, **more):
    """A report of three files, which takes no time to draw."""
    record = {"dataset": {"simulated": False}, "provenance": {}, "ids": ids, **more}
    writing.save(place, text, [], record, {"tables/data.tex": text, f"tables/{text}.csv": text}, lambda _: [])


def contents(place):
    return {path.relative_to(place).as_posix(): path.read_bytes() for path in place.rglob("[!.]*") if path.is_file()}


def titles(place):
    return {
        path.parent.relative_to(place).as_posix(): json.loads(path.read_text())["title"]
        for path in place.rglob("results.json")
    }


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_every_earlier_report_is_kept_but_a_repeat_and_a_user_s_files_stay(tmp_path):
    theirs = ["notes.txt", "tables/notes.csv", "error.txt", "previous/2/report.html"]
    for name in theirs:
        put(tmp_path / name)
    save(tmp_path, "a")
    first = {name: content for name, content in contents(tmp_path).items() if name not in theirs}
    save(tmp_path, "b", failures=[{"model": "broken"}])
    for text in "cca":
        save(tmp_path, text)
    assert titles(tmp_path) == {"previous/3": "a", "previous/4": "b", "previous/5": "c", ".": "a"}
    assert contents(tmp_path / "previous/3") == first and not (tmp_path / "tables/c.csv").exists()
    assert all((tmp_path / name).read_text() == "mine" for name in theirs)


@pytest.mark.parametrize("name", ["results.json", "report.html", "tables/data.tex", "tables", "previous"])
def test_a_clash_with_a_user_s_file_is_refused(tmp_path, name):
    put(tmp_path / name)
    with pytest.raises(rv.InputError, match=name):
        save(tmp_path, "a")
    assert contents(tmp_path) == {name: b"mine"}


def test_a_file_of_ours_that_was_edited_is_the_user_s(tmp_path):
    save(tmp_path, "a")
    put(tmp_path / "tables/data.tex", "polished")
    before = contents(tmp_path)
    with pytest.raises(rv.InputError, match="data.tex"):
        save(tmp_path, "b")
    assert contents(tmp_path) == before


def test_a_clash_on_any_name_of_a_usual_report_is_refused_before_training(small_report, tmp_path):
    for number, name in enumerate([*folder.stored_results(small_report[1])["files"], "next_item.ipynb", "error.txt"]):
        put(tmp_path / str(number) / name)
        result = CliRunner().invoke(main, ["run", "next_item", "--out", tmp_path / str(number)])
        assert result.exit_code == 1 and name in result.output and "Running" not in result.output
    with pytest.raises(rv.InputError, match="report.html"):
        assert rv.start("next_item", {"out_dir": tmp_path / "0"}).experiment_options
    put(tmp_path / "free/figures/mine.png")
    folder.require_room_for_report(tmp_path / "free")


def test_a_save_that_is_stopped_at_any_move_is_finished_by_the_next(tmp_path, monkeypatch):
    move = shutil.move
    for allowed in range(8):  # four files go out, and four come in
        save(place := tmp_path / str(allowed), "a")
        moves = count()
        with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
            patched.setattr(shutil, "move", lambda *paths, a=allowed, m=moves: 1 / 0 if next(m) == a else move(*paths))
            save(place, "b")
        save(place, "c")
        assert titles(place) == {"previous/1": "a", "previous/2": "b", ".": "c"} and len(contents(place)) == 12


def test_an_earlier_report_with_ids_leaves_a_folder_that_is_fit_to_be_sent(tmp_path):
    save(out := tmp_path / "out", "a", ids=True)
    save(out, "b", ids=True)
    shutil.copytree(FORMATS / "1/ranking", out / "previous", dirs_exist_ok=True)  # where earlier releases kept one
    with pytest.warns(rv.DataWarning, match="previous"):
        save(out, "c")
    assert titles(out) == {".": "c"} and not (out / "previous").exists()
    assert contents(tmp_path / "previous/out/1") == contents(FORMATS / "1/ranking")
    assert [titles(tmp_path)[f"previous/out/{number}"] for number in (2, 3)] == ["a", "b"]


def test_a_second_run_on_one_folder_is_refused_and_touches_nothing(tmp_path):
    save(tmp_path, "a")
    before = contents(tmp_path)
    with folder.locked(tmp_path):
        result = CliRunner().invoke(main, ["run", "next_item", "--out", tmp_path])
    assert result.exit_code == 1 and "Another run" in result.output and contents(tmp_path) == before


def test_a_batch_is_drawn_again_with_its_index_and_links_back_to_it(small_report, tmp_path):
    shutil.copytree(small_report[1], tmp_path / "old/one")
    write_index(tmp_path / "old", "A & B", [tmp_path / "old/one"])
    done = CliRunner().invoke(main, ["redraw", str(tmp_path / "old"), "--out", str(tmp_path / "new")])
    index = (tmp_path / "new/index.html").read_text()
    assert done.exit_code == 0 and "<h1>A &amp; B</h1>" in index and 'href="one/report.html"' in index
    assert 'href="../index.html"' in (tmp_path / "new/one/report.html").read_text() and rv.verify(tmp_path / "new")
