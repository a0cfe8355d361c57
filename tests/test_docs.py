"""The manual's examples run as they stand."""

import re
import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[1] / "docs"


def examples(page):
    return re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(("number", "shows"), [(0, "Mine"), (1, "Recency"), (2, "Social")])
def test_the_examples_of_own_networks(number, shows, tmp_path, capsys):
    pytest.importorskip("torch")
    (script := tmp_path / "example.py").write_text(examples("own-network.md")[number])
    runpy.run_path(str(script))
    assert shows in capsys.readouterr().out


def test_a_user_s_network_takes_twenty_lines():
    assert len(examples("own-network.md")[0].splitlines()) <= 20


def test_the_example_of_a_main_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(examples("reports.md")[0], {})
    assert "delicious (simulated)" in (tmp_path / "reports/paper/tables/main.tex").read_text()
