"""Facts are data: names, citations and warnings come from what a model states, and never from how they read."""

import pickle

import pytest
from bs4 import BeautifulSoup
from helpers import Fixed, compiled, evaluate

import receval_nb as rv
from receval_nb.common.cautions import Caution
from receval_nb.models.linear import EASE as BUILT_IN_EASE
from receval_nb.models.lookup import BUILT_IN, NEURAL, make_model
from receval_nb.protocols.interface import info_of

UNSTABLE = "Training was unstable. Run 3 diverged."
OURS = "@misc{ours:2027,\n  author = {Example, A.},\n  title = {Our Model},\n  year = {2027}\n}"


class EASE(Fixed):
    def fit(self, train, *, seed, validate):
        super().fit(train, seed=seed, validate=validate)
        self.warnings = [UNSTABLE]


class Heir(BUILT_IN_EASE):
    pass


class Stated(Fixed):
    model_info = rv.ModelInfo("Ours & Co", OURS, "It scores by a table.", "It has 50% of the layers.")


@pytest.fixture(scope="module")
def saved(world, tmp_path_factory):
    events = world.events.assign(action=lambda frame: ["view", "buy"] * (len(frame) // 2) + ["view"] * (len(frame) % 2))
    with pytest.warns(rv.DataWarning, match="'action' was not used"):
        split = rv.NextItem(holdout="last").split(rv.read_log(events))
    models = [EASE({}), Heir(), Stated({}), "sequential_rules", {"model": "ease", "recency": 0.8}]
    rv.Report(evaluate(split, models)).save(folder := tmp_path_factory.mktemp("credit"))
    return folder


def test_a_model_s_warning_is_whole_and_only_the_kit_s_advice_is_hidden(saved):
    items = BeautifulSoup((saved / "report.html").read_text(), "html.parser").select("#finding li, #finding dd")
    assert f"<li>EASE: {UNSTABLE}</li>" in map(str, items)
    hidden = [advice.get_text().strip() for item in items for advice in item.select(".advice")]
    reopened = rv.Results.load(saved).warnings[0]
    assert reopened.question == "data" and "where=" in reopened.advice
    assert any(reopened.advice in each for each in hidden)


def test_only_what_a_model_states_is_cited_and_a_variant_is_called_one(saved):
    methods = (saved / "methods/methods.tex").read_text()
    assert methods.startswith(
        r"We evaluate EASE, Heir, Ours \& Co~\cite{ours:2027}, Sequential rules (variant)~\cite{ludewig2018} and "
        r"EASE (variant) (recency=0.8)~\cite{steck2019} on"
    )
    assert "each event weighs 0.8 of the next" in methods and r"It has 50\% of the layers." in methods
    assert OURS in (saved / "methods/references.bib").read_text()
    assert "undefined" not in compiled(saved, [r"\input{methods/methods}"], bibliography=True)


def test_a_class_that_only_has_a_built_in_s_name_is_not_cited_in_an_old_format_either():
    from receval_nb.upgrade.reports import _model_labels

    assert _model_labels("EASE(alpha=2)")["info"]["citation"] == ""
    assert "steck2019" in _model_labels("EASE(penalty=300.0, recency=1.0, most_items=30000)")["info"]["citation"]


@pytest.mark.parametrize("task", BUILT_IN)
def test_every_built_in_model_has_a_name_and_a_sentence_of_its_own(task):
    pytest.importorskip("torch")
    infos = [info_of(make_model(name, task)) for name in [*BUILT_IN[task], *NEURAL[task]]]
    assert len({info.name for info in infos} - {""}) == len({info.summary for info in infos} - {""}) == len(infos)


def test_departures_follow_the_preset_and_citations_the_encoding():
    pytest.importorskip("torch")

    def stated(name, **options):
        return info_of(make_model({"model": name, **options}, "ranking"))

    assert "201" in str(stated("hstu", preset="paper").departures) and "201" not in str(stated("hstu").departures)
    assert "L2" in str(stated("tisasrec", preset="paper").departures) and "bias" in str(stated("bert4rec").departures)
    assert "yuan2025" in stated("sasrec", encoding="cape").citation and "yuan2025" not in stated("sasrec").citation


def test_a_citation_that_is_no_bibtex_is_refused():
    with pytest.raises(rv.InputError, match="no BibTeX entry"):
        rv.ModelInfo("Ours", "Example et al., 2027")


def test_a_caution_keeps_its_parts_on_the_way_to_a_worker():
    caution = pickle.loads(pickle.dumps(Caution("A fact.", "Advice.", "leaks")))
    assert (caution, caution.fact, caution.question) == ("A fact. Advice.", "A fact.", "leaks")
