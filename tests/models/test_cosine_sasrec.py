"""What sets the SASRec of the Books protocol apart. test_neural.py covers it with the other models."""

import math

import numpy as np
import pytest
from helpers import fit_one, log, names, unfiltered

torch = pytest.importorskip("torch")

from receval_nb.models.neural.cosine_sasrec import cosine_softmax, whole_windows  # noqa: E402


def test_long_histories_are_cut_from_the_end_and_lose_their_oldest_remainder():
    split = unfiltered().split(log("u: a b c d e f g v t; w: h i v t"))
    windows = whole_windows(split.train, 3).sequences
    assert ["".join(names(split, windows[i])) for i in range(len(windows))] == ["bcd", "efg", "hi"]


def test_the_loss_by_hand_leaves_out_a_negative_that_is_all_but_the_target():
    items = torch.tensor([[1.0, 0], [0, 1], [0.995, 0.0999], [-1, 0]])
    loss = cosine_softmax(torch.tensor([[2.0, 0]]), items, np.array([0]), np.array([[1, 2, 3]]), 1)
    assert loss.item() == pytest.approx(math.log(math.exp(2) + 1 + math.exp(-2)) - 2)


@pytest.mark.parametrize("encoding", ["none", "naive", "rope", "cope", "cape"])
def test_the_paper_preset_scores_by_cosine_and_learns_its_scale(split, encoding):
    options = {"preset": "paper", "epochs": 1, "negatives": 8, "threads": 1, "encoding": encoding}
    model = fit_one(split, "cosine_sasrec", neural=options)
    for vectors in (model.item_vectors(), model.query_vectors(split.test.queries)):
        assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert 0 < abs(model.network.log_scale.item() - math.log(1 / 0.07)) < 0.01
