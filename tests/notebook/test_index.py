"""A batch's index page: what opens it, what it calls its studies, and where it links."""

import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner
from helpers import command, evaluate

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.notebook.batch_runner import write_index

BATCH = """
about: |
  Toys <b>only</b>.
  A second paragraph.
links:
  Our notes: notes/read me.md
  The paper: https://example.org/paper?a=1&b=2
runs:
  - name: first
    notebook: ciao
    parameters: {simulated: true, models: [popularity, markov], focus: markov, periods: 0}
"""


def page(folder):
    return BeautifulSoup((folder / "index.html").read_text(encoding="utf-8"), "html.parser")


def test_a_batch_s_about_opens_its_index_as_text_and_survives_a_redraw(tmp_path):
    (tmp_path / "batch.yml").write_text(BATCH)
    done = command("receval", "run", "batch.yml", "--out", "out/a", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    redrawn = CliRunner().invoke(main, ["redraw", str(tmp_path / "out/a"), "--out", str(tmp_path / "out/b")])
    assert redrawn.exit_code == 0

    for name in "ab":
        about = page(tmp_path / "out" / name).select_one("section")
        assert about["id"] == "about"
        assert [each.get_text() for each in about.select("p")][:2] == ["Toys <b>only</b>.", "A second paragraph."]
        assert {link.get_text(): link["href"] for link in about.select("a")} == {
            "Our notes": "../../notes/read%20me.md",
            "The paper": "https://example.org/paper?a=1&b=2",
        }


@pytest.mark.parametrize(("titles", "names"), [(["Short", "Long"], ["Short", "Long"]), (["", ""], ["one", "two"])])
def test_two_studies_of_one_dataset_go_by_their_titles_or_else_their_folders(split, tmp_path, titles, names):
    results = evaluate(split, ["popularity", "markov"], focus="markov")
    folders = [tmp_path / "one", tmp_path / "two"]
    for folder, title in zip(folders, titles, strict=True):
        rv.Report(results, title=title).save(folder)
    write_index(tmp_path, "Both", folders, compared=True)

    links = page(tmp_path).select("#finding table a[href$='report.html']")
    assert [link.get_text().removesuffix(" (simulated)") for link in links] == names
    assert [link["href"] for link in links] == ["one/report.html", "two/report.html"]
