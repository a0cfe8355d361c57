"""The project's own files agree with each other."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml

import receval_nb as rv

ROOT = Path(__file__).parents[2]
DOCS = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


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


@pytest.mark.parametrize("report", ["three_datasets/ciao", "target_time/ciao", "sten/delicious"])
def test_the_committed_outcomes_verify_and_hold_no_ids(report):
    folder = ROOT / "reports" / report
    results = rv.Results.load(folder)
    assert "agree with the stored outcomes" in rv.verify(folder)
    assert set(results.user_ids.str[0]) == set(results.traits.popularity.index.str[0]) == {"#"}
