"""The options that both protocols share: their checks, and their part of the methods paragraph."""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from inspect import Parameter, Signature
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import NonNegativeInt

from receval_nb.common.arrays import Array, distinct, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError
from receval_nb.common.option_types import Count, Share, check_options
from receval_nb.datasets.dataset import TRAIN, VALIDATION, Dataset
from receval_nb.metrics.measures import Measures
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.options import UNSET, InPeriods, audited, harmless, options_of
from receval_nb.protocols.time_split import TIME_OPTIONS, TimeSplit, clean_gap, clean_time
from receval_nb.protocols.timeline import Timeline, arrange, assign_parts

USUAL_MINIMUM = 5
USUAL_SHARE = 0.1
#: The labels of the options that each protocol declares with values of its own.
HOLDOUT = "how the test events are chosen"
TARGETS = "which held-out events are predicted"
HIDE_SEEN = "whether seen items are hidden"
REPEATS = "whether repeated targets count"
CONTEXT = "the length of histories"
SAMPLING = "how negatives are drawn"
#: Under a time split, seen items are shown if this share of the training events repeat an item, or more.
MANY_REPEATS = 0.05


@dataclass(frozen=True, kw_only=True)
class Protocol(ABC):
    """docs/method.md explains each option. An option that is None or "auto" gets its value when the data is split."""

    #: What a notebook's help shows. The options' annotations would push the explanation out of view.
    __signature__ = Signature([Parameter("options", Parameter.VAR_KEYWORD)])

    min_user_events: NonNegativeInt | None = harmless(None, "the filter on users", in_periods=InPeriods.AS_GIVEN)
    min_item_events: NonNegativeInt | None = harmless(None, "the filter on items")
    filtering: Literal["stable", "once"] = harmless("stable", "how often the filter is applied")
    ties: Literal["auto", "shuffle", "file", "group"] = audited(
        "auto", "the order of tied times", leak_free="auto", by_time="group", otherwise="shuffle"
    )
    holdout: str = audited("auto", HOLDOUT, leak_free="time")
    targets: str = harmless("auto", TARGETS, in_periods="auto", by_time="all")
    test_share: Share = harmless(USUAL_SHARE, "the size of the test part")
    validation_share: Share = harmless(USUAL_SHARE, "the size of the validation part")
    test_from: Any = harmless(None, "the start of the test period", in_periods=None)
    validation_from: Any = harmless(None, "the start of the validation period", in_periods=None, unrecorded=None)
    test_until: Any = harmless(None, "the end of the test period", unrecorded=None)
    gap: Any = harmless(None, "the gap before the test", unrecorded=None)
    refit: bool | None = harmless(
        None, "whether models are refitted", in_periods=None, by_time=True, otherwise=False, unrecorded=False
    )
    hide_seen: bool | None = harmless(None, HIDE_SEEN, otherwise=True)
    repeats: str = audited("auto", REPEATS, leak_free="auto", by_time="drop", otherwise="spare")
    float32_times: bool = audited(False, "the rounding of times", leak_free=False, unrecorded=False)
    filter_on: Literal["training", "all"] = audited("training", "which events the filter counts", leak_free="training")
    context: Count | None = harmless(None, CONTEXT)
    negatives: Count | None = harmless(None, "the number of negatives")
    seed: NonNegativeInt = harmless(0, "the split's seed")
    metric: str = harmless("", "the primary metric")
    recipe: str = harmless("paper", "the metrics' definitions")

    def __post_init__(self) -> None:
        options_of(self)
        check_options(self)
        for name in ("test_from", "validation_from", "test_until"):
            object.__setattr__(self, name, clean_time(getattr(self, name), name))
        object.__setattr__(self, "gap", clean_gap(self.gap))
        if self.test_share + self.validation_share >= 1:
            raise InputError("test_share and validation_share leave nothing to train on. Lower them.")
        self.measures()

    @abstractmethod
    def measures(self) -> Measures: ...

    @abstractmethod
    def split(self, data: Dataset) -> Any: ...

    @abstractmethod
    def _fold(self, line: Timeline, part: int, first_fit: Any = None) -> Any:
        """Return the `Fold` that scores this part's queries."""

    @abstractmethod
    def _methods_text(self, *, timeless: bool, periods: str = "") -> str:
        """Return the methods paragraph up to the metrics. `timeless` data has neither times nor ties.

        `periods` says where the cuts of a time split fell, if that is known.
        """

    def describe(self) -> str:
        """Return the methods paragraph."""
        is_open = self.holdout == "auto"
        decided = self._with_holdout("time" if is_open else self.holdout)
        design = decided._methods_text(timeless=False)
        if is_open and not self._time_options:
            design += " That is for a log with times. One without them is split within each user."
        return f"{design} {decided.measures().describe()}"

    def __str__(self) -> str:
        return self.describe()

    def _repr_html_(self) -> str:
        return f"<p>{html.escape(self.describe())}</p>"

    def but(self, **changes: Any) -> Self:
        """Change some options.

        Parameters
        ----------
        **changes
            The options and their new values.

        Returns
        -------
        NextItem or Click
            A copy with those values.
        """
        return replace(self, **changes)

    def _with_holdout(self, holdout: str) -> Self:
        """Return the protocol with this holdout, and with what that implies for the options that were left open."""
        decided: dict[str, Any] = {"holdout": holdout}
        for name, option in options_of(self).items():
            implied = option.by_time if holdout == "time" else option.otherwise
            if implied is not UNSET and getattr(self, name) in (None, "auto"):
                decided[name] = implied
        return replace(self, **decided)

    def _recorded_options(self) -> dict[str, Any]:
        """Return the options as a study records them."""
        values = {name: getattr(self, name) for name in options_of(self)}
        return {
            name: values[name]
            for name, option in options_of(self).items()
            if option.unrecorded is UNSET or values[name] != option.unrecorded
        }

    def _with_defaults(self, data: Dataset, *, holdout: str, minimum: int) -> Self:
        """Fill in what was left open. `holdout` is the default for unsplit data without times."""
        if not isinstance(data, Dataset):
            raise InputError(f"A protocol splits a Dataset, not a {type(data).__name__}. Use rv.read_log first.")
        if self.holdout == "given" and data.parts is None:
            raise InputError("holdout='given' needs a supplied split: see `events` and `part` of rv.read_log.")
        if data.parts is not None and self.holdout not in ("auto", "given"):
            fact = f"{data.name} comes already split, so holdout={self.holdout!r} cannot apply."
            raise InputError(Caution(fact, "Use 'auto'."))
        if data.parts is not None:
            holdout, minimum = "given", 1
        if self.holdout != "auto":
            holdout = self.holdout
        elif data.parts is None and (self._time_options or self._suits_a_time_split(data)):
            holdout = "time"
        users, items = self._minimums(holdout, minimum)
        if data.history is not None and max(users, items) > 1:
            raise InputError(f"{data.name} comes with its histories and cannot be filtered. Leave the minimums unset.")
        if self._time_options and holdout != "time":
            option = self._time_options[0]
            raise InputError(
                f"{option} is for a time split, and cannot apply with holdout={holdout!r}. Leave it unset."
            )
        for part in ("test", "validation"):
            has_share = getattr(self, f"{part}_share") not in (0, USUAL_SHARE)
            if has_share and getattr(self, f"{part}_from") is not None:
                raise InputError(f"{part}_from and {part}_share both say where that period starts. Give one of them.")
        idle = ["test_share", "validation_share"] if holdout in ("last", "given") else []
        if holdout == "given" and self.measures().task == "click":
            idle.remove("validation_share")
        for name in idle:
            if getattr(self, name) not in (0, USUAL_SHARE):
                raise InputError(f"{name} has no effect with holdout={holdout!r}. Leave it, or choose another holdout.")
        decided = self.but(targets="all") if data.sessions is not None and self.targets == "auto" else self
        decided = decided._with_holdout(holdout).but(min_user_events=users, min_item_events=items)
        if self.ties == "auto" and data.time_unit == "position" and data.labels is None and _has_ties(data):
            # The items of one order number are a basket. Whether baskets repeat items is left to the data.
            return decided.but(ties="group", hide_seen=self.hide_seen)
        return decided

    def _minimums(self, holdout: str, usual: int) -> tuple[int, int]:
        """Return the least number of events of a user and of an item. `usual` is for those that were left open."""
        users = 1 if holdout == "time" else usual
        items = 1 if self._new_items == "rank" else usual
        return (
            users if self.min_user_events is None else self.min_user_events,
            items if self.min_item_events is None else self.min_item_events,
        )

    @property
    def _new_items(self) -> str:
        return "drop"

    @property
    def _drops_repeats(self) -> bool:
        return bool(self.hide_seen) and self.repeats == "drop"

    def _with_rule_on_seen_items(self, train: Train) -> tuple[Self, str]:
        """Return the protocol with `hide_seen` decided by the repeats in `train`, and a sentence on why."""
        if self.hide_seen is not None:
            return self, ""
        pairs = pair_keys(train.sequence_of, train.items, train.n_items)
        if train.is_predicted is not None:
            pairs = pairs[train.is_predicted]
        repeats = 1 - len(distinct(pairs)) / len(pairs) if len(pairs) else 0
        is_hidden = round(repeats, 12) < MANY_REPEATS
        reason = f"Seen items are {'hidden' if is_hidden else 'shown'} since {repeats:.1%} of the training events"
        if train.is_predicted is not None:
            reason += " of the predicted kind"
        return self.but(hide_seen=is_hidden), f"{reason} repeat an item; they are shown from {MANY_REPEATS:.0%} on."

    def _suits_a_time_split(self, data: Dataset) -> bool:
        return data.time_unit != "position"

    def _parts(self, line: Timeline, *, by_shares: bool) -> tuple[Array, Array]:
        """Return each event's part; and the same as the tested fit sees them, which a refit's training takes in."""
        test, validation = (self.test_share, self.validation_share) if by_shares else (0, 0)
        parts = assign_parts(line, self.holdout, test_share=test, validation_share=validation)
        return parts, np.where((parts == VALIDATION) & bool(self.refit), TRAIN, parts)

    @property
    def _time_split(self) -> TimeSplit:
        shares = self.test_share, self.validation_share
        times = self.test_from, self.validation_from, self.test_until, self.gap
        return TimeSplit(*shares, *times, self.filter_on, bool(self.refit), self._new_items)

    def _arrange(self, data: Dataset, *, labelled: bool, without_test: bool = False, uncut: bool = False) -> Timeline:
        return arrange(
            data,
            min_user=self.min_user_events or 1,
            min_item=self.min_item_events or 1,
            filtering=self.filtering,
            ties=self.ties,
            seed=self.seed,
            float32_times=self.float32_times,
            labelled=labelled,
            time_split=self._time_split if self.holdout == "time" and not uncut else None,
            without_test=without_test,
            predict=getattr(self, "predict", None),
        )

    def _generator(self, part: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, part])

    def _describe_filter(self) -> str:
        users, items = self._minimums(self.holdout, USUAL_MINIMUM)
        if max(users, items) <= 1:
            return "No user or item is filtered out."
        if users <= 1:
            where = "In the training period, items" if self._filters_training else "Items"
            return f"{where} with fewer than {items} events are removed."
        rule = "repeatedly, until none is left"
        if self.filtering == "once":
            rule = "in one pass, and then any user who has fallen under the limit"
        removed = f"with fewer than {users} events and items with fewer than {items} are removed {rule}."
        if not self._filters_training:
            return f"Users {removed}"
        return (
            f"In the training period, users {removed} Such a user does not train, but their queries keep their history."
        )

    @property
    def _time_options(self) -> list[str]:
        given = [name for name in TIME_OPTIONS if getattr(self, name) is not None]
        return given if self._new_items == "drop" else [*given, "new_items"]

    @property
    def _filters_training(self) -> bool:
        return self.holdout == "time" and self.filter_on == "training"

    def _describe_order(self, *, timeless: bool) -> str:
        rule = {
            "shuffle": f"are put in a random order (seed {self.seed}) that depends on neither row order nor id order",
            "file": "keep the order of the file",
            "group": "have no known order, so they are predicted together, from strictly earlier events",
        }[self.ties]
        ties = "The data has no times; its own order is kept." if timeless else f"Events that share a time {rule}."
        rounded = "Times are rounded to float32, as RecBole holds them. " if self.float32_times else ""
        return f"Rows that repeat a user, item and time are dropped. {self._describe_filter()} {rounded}{ties}"

    def _describe_refit(self) -> list[str]:
        sentences = (
            "A first fit trains on the training part, and the validation part chooses the settings and the last epoch. "
            "So that no model is out of date, each seed then trains afresh on both parts with those choices, and is "
            "tested. A model that can stop early has a first fit for each seed."
        )
        return [sentences] if self.refit else []


def _has_ties(data: Dataset) -> bool:
    return pd.MultiIndex.from_arrays([data.users, data.times]).has_duplicates
