"""`rv.score` takes the model that a study is about before it scores anything."""

import pandas as pd
import pytest

import receval_nb as rv

TRUTH = pd.DataFrame({"user": ["ann", "bo"], "item": ["tea", "jam"]})
LISTS = pd.DataFrame({"user": ["ann", "bo"], "items": [["tea", "jam"], ["tea", "jam"]]})


@pytest.mark.parametrize(
    "predictions", [{"mine": LISTS, "theirs": LISTS}, pd.concat([LISTS.assign(model=m) for m in ("mine", "theirs")])]
)
def test_the_focus_is_kept_with_the_results(predictions):
    assert rv.score(TRUTH, predictions, focus="theirs").focus == "theirs"
    assert rv.score(TRUTH, predictions).focus == ""


def test_an_unknown_focus_is_refused_before_any_scoring():
    """Scoring these lists would fail, since their users are not the truth's."""
    with pytest.raises(rv.InputError, match="focus.*Did you mean 'mine'"):
        rv.score(TRUTH, {"mine": LISTS.assign(user=["x", "y"])}, focus="mien")


def test_the_notebook_gives_its_focus_to_the_scoring():
    given = rv.start("predictions", {"truth": "truth.csv", "predictions": {"mine": "run.csv"}, "focus": "mine"})
    assert rv.score(TRUTH, {"mine": LISTS}, **given.scoring_options).focus == "mine"
