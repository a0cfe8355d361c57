"""`Run`: the ranks or scores of one model under one seed. Every reported number derives from runs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from receval_nb.common.arrays import Array, freeze
from receval_nb.metrics.click_metrics import are_probabilities
from receval_nb.metrics.measures import Measures
from receval_nb.protocols.interface import ModelInfo
from receval_nb.results.tuning import Trial

TOP_ITEMS = 20
#: Stands for an error's message in a report that is saved without ids.
WITHHELD = "its message is left out, since it may quote ids"
#: A model's row and column in its grid.
GridCell = tuple[str, str]


class _Outcome:
    def by_user(self, metric: str, users: Array, measures: Measures) -> Array:
        """A value for each user, whose mean is the metric."""
        return measures.by_user(metric, self, users)


@dataclass(frozen=True, eq=False, repr=False)
class Ranks(_Outcome):
    """The outcome of a ranking run.

    For each target, `query` is its query, and `above` and `tied` count the candidates that score higher and the same.
    For each query, `candidates` is their number, or -1 if unknown, and `top_items` is the list, padded with -1.
    `depth` is the largest cut-off that the ranks support, or None if there is no limit.
    """

    query: Array
    above: Array
    tied: Array
    candidates: Array
    top_items: Array
    depth: int | None = None
    #: Each target's grade, if NDCG is to use them.
    gains: Array | None = None
    #: Which queries got no prediction at all, if any did.
    unanswered: Array | None = None

    def __post_init__(self) -> None:
        freeze(self)

    def __repr__(self) -> str:
        return f"<Ranks: {len(self.candidates):,} queries, {len(self.query):,} targets>"

    def compact(self) -> "Ranks":
        """Return the outcome without its top lists."""
        return replace(self, top_items=self.top_items[:, :0])

    def of_targets(self, kept: Array) -> "Ranks":
        """The outcome with only the targets that are marked True. They keep their ranks."""
        gains = None if self.gains is None else self.gains[kept]
        return replace(self, query=self.query[kept], above=self.above[kept], tied=self.tied[kept], gains=gains)

    def only(self, queries: Array) -> "Ranks":
        """The outcome of the queries that are marked True."""
        kept = queries[self.query]
        query = (np.cumsum(queries) - 1)[self.query[kept]]
        gains = None if self.gains is None else self.gains[kept]
        by_query = self.candidates[queries], self.top_items[queries]
        unanswered = None if self.unanswered is None else self.unanswered[queries]
        return Ranks(query, self.above[kept], self.tied[kept], *by_query, self.depth, gains, unanswered)


@dataclass(frozen=True, eq=False, repr=False)
class Clicks(_Outcome):
    """The outcome of a click run: each row's label and score, and its impression if rows were shown together."""

    labels: Array
    scores: Array
    impressions: Array | None = None

    def __post_init__(self) -> None:
        freeze(self)

    def __repr__(self) -> str:
        return f"<Clicks: {len(self.labels):,} rows>"

    def compact(self) -> "Clicks":
        """Round probabilities to the precision of 16-bit floats. Scores that are not probabilities are kept whole."""
        if not are_probabilities(self.scores):
            return self
        # The distance to the nearer end is rounded, so a probability near 1 is kept as exactly as one near 0.
        fraction, exponent = np.frexp(np.minimum(self.scores, 1 - self.scores))
        distance = np.ldexp(fraction.astype(np.float16).astype(np.float64), exponent)
        return replace(self, scores=np.where(self.scores < 0.5, distance, 1 - distance))

    def only(self, queries: Array) -> "Clicks":
        """The outcome of the rows that are marked True."""
        return Clicks(
            self.labels[queries], self.scores[queries], None if self.impressions is None else self.impressions[queries]
        )


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Run:
    """The ranks or scores of one model under one seed, on one split."""

    model: str
    seed: int
    deterministic: bool
    #: The fingerprint of the split that it was scored on.
    fingerprint: str
    outcome: Ranks | Clicks
    #: What the model states of itself, and the name that it has unless it is given one, such as "sasrec".
    info: ModelInfo = field(default_factory=ModelInfo)
    key: str = ""
    #: The model's plain options.
    settings: Mapping[str, Any] = field(default_factory=dict)
    #: The model's class and parameters, or the file that its predictions came from.
    description: str = ""
    #: What `validate` returned to the model, call by call.
    curve: tuple[float, ...] = ()
    warnings: tuple[str, ...] = ()
    #: The name of the settings that the model started from, if it has presets.
    preset: str = ""
    #: Whether the model was rebuilt from a description, and so may differ from its authors' own.
    reconstruction: bool = False
    #: Whether the model has a default search, and so options that are worth tuning.
    searchable: bool = False
    #: Whether it is one of the kit's own models, whose training the kit knows.
    is_built_in: bool = False
    #: Whether it was trained outside the kit, which then knows neither its tuning nor its training.
    is_outside: bool = False
    #: Whether popularity ranked in its place for the users who have no training event.
    needs_known_user: bool = False
    #: How unlike in content the items of its top-10 lists are, where items have content.
    diversity: float | None = None
    #: How many versions of this model, and of any earlier focus, were scored on this test set. None without a history.
    looks: int | None = None
    #: How many records of the history are damaged, and may hold further versions.
    unreadable_records: int = 0
    #: The name that an author has given it for a paper's tables.
    shown_as: str = ""
    cached: bool = field(default=False, compare=False)
    #: The model that this one is an ablation of, if that was declared.
    variant_of: str = ""
    #: What validation chose among the preset's candidates: in a sentence, and as each one's options and score.
    choice: str = ""
    tried: tuple[Trial, ...] = ()
    #: The epoch of each value of `curve`, if they are not 1, 2, 3 and so on.
    epochs: tuple[int, ...] = ()
    #: Each named loss of a network, as its mean in each epoch.
    losses: Mapping[str, Sequence[float]] = field(default_factory=dict)
    #: How long scoring the test queries took.
    scoring_seconds: float | None = None
    #: How long the fit took, and the number of its trained parameters, where these are known.
    seconds: float | None = None
    parameters: int | None = None
    #: As they were when it ran: the libraries' `versions`, and hashes of the model's `code` and the `scoring_code`.
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Run of {run_label(self.model, self.seed, self.deterministic)}>"


@dataclass(frozen=True)
class Failure:
    """A run that raised an error. `condition` names the other protocol or placebo, if it was under one."""

    model: str
    seed: int | None
    reason: str
    condition: str = ""
    #: The name of the error's type.
    kind: str = field(default="", compare=False)
    #: The model that the failed one is an ablation of. A failed rival ends a claim, and a failed ablation does not.
    variant_of: str = field(default="", compare=False)

    @property
    def record(self) -> dict[str, Any]:
        """As `results.json` has it."""
        return {"model": self.model, "seed": self.seed, "reason": self.reason, "condition": self.condition}

    def __str__(self) -> str:
        run = self.model if self.seed is None else f"{self.model}, seed {self.seed},"
        where = f" under {self.condition}" if self.condition else ""
        return f"{run} failed{where}: {self.reason}"


def run_label(model: str, seed: int, deterministic: bool) -> str:
    return model if deterministic else f"{model}, seed {seed}"


def renumbered(users: Array) -> Array:
    """Renumber users from 0 without gaps, as `by_user` needs them."""
    return (np.cumsum(np.bincount(users) > 0) - 1)[users]


def common_depth(runs: Iterable[Run]) -> int | None:
    """Return the largest cut-off that all the runs support, or None if there is no limit."""
    depths = [run.outcome.depth for run in runs if isinstance(run.outcome, Ranks)]
    return min((depth for depth in depths if depth is not None), default=None)
