"""The project's own files agree with each other."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

import receval_nb as rv

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
DOCS = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]
#: A user's own reports lie beside the committed ones, which the findings link to.
LINKED = re.findall(r"\.\./(reports/\w+/\w+)/", (ROOT / "docs/findings.md").read_text(encoding="utf-8"))
REPORTS = sorted({ROOT / name for name in LINKED})


def test_the_conda_environment_has_the_project_s_lower_bounds():
    lock = (ROOT / "requirements.lock").read_text()
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    bounds = {
        entry.replace("matplotlib-base", "matplotlib").replace("pytorch-cpu", "torch") for entry in conda + pip["pip"]
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [need for extra, needs in project["optional-dependencies"].items() if extra != "dev" for need in needs]
    assert bounds - {"python>=3.11", "pip", "--editable ."} == set(project["dependencies"] + extras)
    assert "://" not in lock


@pytest.mark.parametrize("path", DOCS, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_in_the_docs_lead_somewhere(path):
    links = re.findall(r"\]\((?!http)([^)#]+)", path.read_text())
    assert [link for link in links if not (path.parent / link).exists()] == []


@pytest.mark.parametrize("folder", REPORTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_committed_report_verifies_and_holds_no_ids(folder):
    results = rv.Results.load(folder)
    assert rv.verify(folder)
    assert set(results.user_ids.str[0]) == set(results.traits.popularity.index.str[0]) == {"#"}
