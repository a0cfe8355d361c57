"""STEN and SBPR beside their papers' equations, written out with loops."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from helpers import log, unfiltered

torch = pytest.importorskip("torch")

from receval_nb.models.neural.factors import SBPR  # noqa: E402
from receval_nb.models.neural.sten import STEN  # noqa: E402
from receval_nb.nn.batches import Batch, cut_windows  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::receval_nb.DataWarning")

EVENTS = (
    "u: a@2 b@5 c@9 d@14 e@20 f@22; v: c@1 e@4 e@8 f@9 a@30 b@31; w: g@3 h@3 a@7 b@12 c@13 d@40; "
    "x: h@6 g@10 f@11 a@15 b@16"
)
LINKS = pd.DataFrame({"user": ["u", "u", "v", "w"], "friend": ["v", "w", "u", "x"]})
WIDTH, PER_FRIEND = 4, 2


def softmax(logits):
    raised = np.exp(np.array(logits) - max(logits))
    return raised / raised.sum()


def softplus(x):
    return np.log1p(np.exp(x))


class Dense:
    """Equations 5 to 22, from a network's weights and the training events."""

    def __init__(self, model, train):
        self.model = model
        self.p = {name: each.detach().double().numpy() for name, each in model.network.named_parameters()}
        self.events = [
            list(zip(train.items[train.users == u], train.times[train.users == u], strict=True)) for u in range(4)
        ]
        self.friends = [[friend for user, friend in train.friends if user == u] for u in range(4)]
        gaps = [b[1] - a[1] for own in self.events for a, b in pairwise(own)]
        self.unit = np.median([gap for gap in gaps if gap])
        self.items = np.array([self.item(i) for i in range(train.n_items)])

    def attended(self, graph, table, node, neighbours):
        w, v, b = (self.p[f"{graph}.{name}"] for name in ("map.weight", "attend.weight", "bias"))
        neighbours = sorted({node, *neighbours})
        logits = [v.ravel() @ np.concatenate([w @ table[node], w @ table[j]]) for j in neighbours]
        weights = softmax([max(each, 0.2 * each) for each in logits])
        return np.tanh(sum(a * (w @ table[j]) for a, j in zip(weights, neighbours, strict=True)) + b)

    def item(self, i):
        table = self.p["items.weight"]
        if not self.model.graph:
            return table[i]
        users, total = {u for u in range(4) if i in dict(self.events[u])}, 0
        for c in self.p["order_weights"]:
            total += c * self.attended("item_graph", table, i, [j for u in users for j, _ in self.events[u]])
            users = {friend for u in users for friend in self.friends[u]}
        return total / self.model.order

    def attention(self, name, query, keys, delays):
        q, k, v = (self.p[f"{name}.{each}.weight"] for each in ("query", "key", "value"))
        slope = self.p[f"{name}.slope"] * self.model.time / self.unit
        logits = [
            (q @ query) @ (k @ key) / WIDTH**0.5 + slope * delay + self.p[f"{name}.level"]
            for key, delay in zip(keys, delays, strict=True)
        ]
        return sum(a * (v @ key) for a, key in zip(softmax(logits), keys, strict=True))

    def excited(self, user, item, now):
        if not self.model.mutual:
            return self.items[item]
        earlier = [[each for each in self.events[friend] if each[1] < now] for friend in self.friends[user]]
        if not (seen := [each for own in earlier for each in own[-PER_FRIEND:]]):
            return np.zeros(WIDTH)
        return self.attention("mutual", self.items[item], [self.items[j] for j, _ in seen], [now - t for _, t in seen])

    def state(self, user, history):
        excited = [self.excited(user, *each) for each in history]
        if not self.model.self_attention:
            return np.mean(excited, axis=0)
        return self.attention("own", excited[-1], excited, [history[-1][1] - t for _, t in history])

    def scores(self, user, history):
        table = self.p["users.weight"]
        own = self.attended("user_graph", table, user, self.friends[user]) if self.model.graph else table[user]
        general = self.attention("general", own, [self.items[i] for i, _ in history], [0] * len(history))
        items = self.p["items.weight"] if self.model.score_against == "lookup" else self.items
        return items @ (self.p["join.weight"] @ np.concatenate([self.state(user, history), general]))

    def process_loss(self):
        terms = []
        for user, own in enumerate(self.events):
            inputs = own[:-1]
            states = [self.state(user, inputs[: n + 1]) for n in range(len(inputs))]
            rates = [softplus(self.p["intensity.weight"][0] @ state + self.p["base_rate"]) for state in states]
            for n in range(1, len(inputs)):
                if gap := (inputs[n][1] - inputs[n - 1][1]) / self.unit:
                    terms.append(gap / 2 * (rates[n - 1] + rates[n]) - np.log(rates[n]))
        return sum(terms)


class Draws:
    """In place of a random generator: the first of a range, and item 3 as each negative."""

    def integers(self, low, high=None, size=None):
        return np.full(size, 3) if size else np.asarray(low)


def trained(model):
    split = unfiltered(ties="file", hide_seen=False).split(log(EVENTS, friends=LINKS))
    model.fit(split.train, seed=0, validate=lambda _: 0.0)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for each in model.network.parameters():
            each.copy_(0.7 * torch.randn(each.shape, generator=generator))
    model.network.eval()
    return split


CHANGES = [{}, {"order": 3}, {"score_against": "lookup"}, *({part: False} for part in STEN.PUBLISHED.parts)]


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_sten_s_scores_and_losses_are_those_of_the_equations(change):
    options = {"width": WIDTH, "friend_events": PER_FRIEND, "neighbours": 2000, "l2": 0.01, "loss": "bpr", "epochs": 1}
    split = trained(model := STEN(**options, dropout=0.0, device="cpu", **change))
    train, queries, dense = split.train, split.test.queries, Dense(model, split.train)

    histories = [list(zip(queries.sequences[row], queries.sequence_times[row], strict=True)) for row in range(4)]
    expected = [dense.scores(user, history) for user, history in zip(queries.users, histories, strict=True)]
    assert np.ptp(expected) > 0.1
    assert model.query_vectors(queries) @ model.item_vectors().T == pytest.approx(np.array(expected), abs=1e-4)

    batch = Batch.of_windows(train, cut_windows(train, 50, shifted=True, newest_only=False), torch.device("cpu"))
    vectors, _, items, losses = model.network.step(batch)
    ranking = model.criterion(train, Draws())(vectors, items, train.items[batch.events + 1], train.users[batch.events])
    pairs = [
        (3 not in dict(own)) * softplus(np.subtract(*dense.scores(user, own[:n])[[3, own[n][0]]]))
        for user, own in enumerate(dense.events)
        for n in range(1, len(own))
    ]
    # Equation 22: the two losses are sums, and l2 multiplies the norm of all parameters, which is not squared.
    all_parameters = np.concatenate([each.ravel() for each in dense.p.values()])
    wanted = {"ranking": sum(pairs), "L2": 0.01 * np.linalg.norm(all_parameters)}
    wanted |= {"point process": dense.process_loss()} if model.time else {}
    # The trainer minimises that total over the number of targets.
    found = {name: loss.item() * len(pairs) for name, loss in (losses | {"ranking": ranking}).items()}
    assert found == pytest.approx(wanted, 1e-4)


@pytest.mark.parametrize("windows", ["all", "prefixes"])
@pytest.mark.parametrize("pieces", [1, 3])
def test_a_step_has_the_penalty_once_however_it_is_divided(windows, pieces):
    train = trained(model := STEN(width=WIDTH, l2=0.01, epochs=1, windows=windows, pieces=pieces)).train
    (step,) = model.objective(train, np.random.default_rng(0)).walk()
    penalty = sum(losses["L2"].item() for losses in step if "L2" in losses)
    norm = torch.nn.utils.parameters_to_vector(model.network.parameters()).norm().item()
    n_targets = len(train.items) - 4  # each event but a user's first
    assert penalty == pytest.approx(0.01 * norm / n_targets, 1e-4)


def test_the_base_rate_starts_at_the_mean_rate_of_events():
    # The training gaps are 1, 0, 2 and 9. Their positive ones have the median 2, which is the unit, and the mean 4.
    data = log("u: a@0 b@1 c@1 d@3 e@12 f@20 g@21")
    train = unfiltered(ties="file", refit=False).split(data).train
    network = STEN(width=WIDTH, graph=False, mutual=False).build(train)
    assert softplus(network.base_rate.item()) == pytest.approx(2 / 4)


def test_sbpr_ranks_a_friend_s_item_between_the_user_s_own_and_the_rest():
    train = trained(model := SBPR(width=WIDTH, epochs=1)).train
    items = torch.arange(8.0)[:, None]  # so that an item's score is its number
    loss = model.criterion(train, Draws())
    assert list(train.item_ids) == list("abcdefgh") and list(train.user_ids) == list("uvwx")

    # w has a, b, g and h. The friend x adds f, which is 5; and d, which is 3, is unseen.
    assert loss(torch.ones(1, 1), items, np.array([1]), np.array([2])).item() == pytest.approx(
        softplus((5 - 1) / 2) + softplus(3 - 5)
    )
    # x has no friend.
    assert loss(torch.ones(1, 1), items, np.array([6]), np.array([3])).item() == pytest.approx(softplus(3 - 6))
