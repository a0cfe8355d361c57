"""`SplitInfo`: all that results and reports need to know about a split, without its data."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from receval_nb.datasets.dataset import Origin
from receval_nb.metrics.measures import Measures


@dataclass(frozen=True, kw_only=True, repr=False)
class SplitInfo:
    """What is studied: the data's origin, the protocol and the metrics."""

    origin: Origin
    protocol: Mapping[str, Any]
    #: The methods paragraph, up to the metrics.
    design: str
    measures: Measures
    fingerprint: str
    facts: Mapping[str, float]
    #: The rows of `Split.audit`. Predictions that came without their split have none.
    audit: tuple[Mapping[str, Any], ...] = ()
    #: Whose queries are scored: those of the "test", or of "validation".
    stage: str = "test"
    #: The rows of `Split.summary` and `Split.funnel`. Predictions that came without their split have none.
    summary: Sequence[Mapping[str, Any]] = ()
    funnel: Sequence[Mapping[str, Any]] = ()

    def __repr__(self) -> str:
        return f"<SplitInfo of {self.title} under {self.protocol['name']}, fingerprint {self.fingerprint[:12]}>"

    @property
    def title(self) -> str:
        marks = {"simulated": self.origin.simulated, "target's time known": self.knows_target_time}
        marks["validation"] = self.is_validation
        return self.origin.name + "".join(f" ({mark})" for mark, holds in marks.items() if holds)

    @property
    def is_validation(self) -> bool:
        return self.stage == "validation"

    @property
    def knows_target_time(self) -> bool:
        """Whether models are told when the event to predict happens."""
        return self.protocol.get("query_time") == "target"

    @property
    def sampled(self) -> bool:
        """Whether targets are ranked among sampled negatives rather than the whole catalogue."""
        return self.measures.task == "ranking" and any(map(self.protocol.get, ("negatives", "candidates", "sampled")))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "SplitInfo":
        """The inverse of `to_dict`."""
        parts = {"origin": Origin.from_dict(stored["origin"]), "measures": Measures(**stored["measures"])}
        tables = {name: tuple(stored[name]) for name in ("audit", "summary", "funnel")}
        return cls(**{**stored, **parts, **tables})

    def to_dict(self) -> dict[str, Any]:
        """Return the fields, to store as JSON."""
        return asdict(self) | {"origin": self.origin.to_dict()}
