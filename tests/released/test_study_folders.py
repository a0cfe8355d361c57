"""A study of format 4 runs unchanged. An earlier one is refused, and the changelog's steps give its scores again."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import command

import receval_nb as rv

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("release", "123")
def test_an_earlier_notebook_says_what_to_do(release, tmp_path):
    folder = shutil.copytree(FORMATS / release / "study", tmp_path / "study")
    done = command("receval", "run", "study.yml", cwd=folder)
    assert done.returncode == 1 and "receval init" in done.stderr


@pytest.mark.parametrize(("release", "options"), [("1", {"repeats": "spare"}), ("2", {}), ("3", {})])
def test_the_changelog_s_options_give_an_earlier_study_s_scores(release, options):
    released = json.loads((FORMATS / release / "study_scores.json").read_text())["study"]
    models = [name for name in released if name in ("popularity", "markov", "sequential_rules", "ease")]
    data = rv.read_log(FORMATS / release / "study/data/example/events.csv")
    results = rv.Experiment(data, rv.NextItem(holdout="last", **options), models, trials=0).run()
    found = results.summary("ndcg@10").set_index("model")["value"].to_dict()
    assert len(found) > 1 and found == pytest.approx({name: released[name] for name in models}, abs=1e-4)


def test_a_study_of_format_4_runs_unchanged(tmp_path):
    folder = shutil.copytree(FORMATS / "4/study", tmp_path / "study")
    done = command("receval", "run", "study.yml", cwd=folder)
    assert done.returncode == 0, done.stderr
    # The default protocol has changed since, so the scores are those of the same study from Python.
    released = json.loads((FORMATS / "4/study_scores.json").read_text())["study"]
    direct = rv.Experiment(rv.read_log(folder / "data/example/events.csv"), rv.NextItem(), list(released)).validate()
    assert rv.Results.load(folder / "reports/study/first").summary().equals(direct.summary())
