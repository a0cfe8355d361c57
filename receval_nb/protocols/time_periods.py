"""Several time splits, whose test periods follow each other."""

import itertools
from typing import Any

import numpy as np

from receval_nb.common.errors import InputError
from receval_nb.datasets.dataset import Dataset
from receval_nb.protocols.options import InPeriods, options_of
from receval_nb.protocols.shared_options import USUAL_SHARE, Protocol
from receval_nb.protocols.time_split import as_option, last_share


def period_protocols(protocol: Protocol, data: Dataset, n: int, *, given: Protocol | None = None) -> list[Protocol]:
    """Return the default protocol for each of `n` consecutive test periods, oldest first.

    `protocol` is a split's, and `given` is the same as the user gave it. The periods keep those of its options that
    cannot leak, such as its metric. Where the user left the filter or the averaging open, they take a time split's.
    """
    given = given or protocol
    share = protocol.test_share or USUAL_SHARE
    if data.time_unit == "position":
        raise InputError("Periods need times, and this data has only each user's order. Leave them out.")
    if protocol.holdout == "given":
        raise InputError(f"{data.name} comes already split, so it cannot be cut into periods. Leave them out.")
    if n * share >= 1:
        raise InputError(f"{n} periods of {share:.0%} leave nothing to train on. Ask for fewer, or lower test_share.")
    validation = protocol.validation_share or USUAL_SHARE
    is_click = protocol.measures().task == "click"
    is_labelled = is_click and protocol.negatives is None
    without_leaks: dict[str, Any] = {"test_share": share, "validation_share": validation}
    for name, option in options_of(protocol).items():
        if option.in_periods is InPeriods.AS_GIVEN:
            without_leaks[name] = getattr(given, name)
        elif option.in_periods is not InPeriods.SAME:
            without_leaks[name] = option.in_periods
    timed = protocol.but(**without_leaks)
    unfiltered = timed.but(
        min_user_events=1, min_item_events=1, filter_on="all", **({} if is_click else {"new_items": "drop"})
    )
    clock = np.sort(unfiltered._arrange(data, labelled=is_labelled).data.times)
    starts = [
        as_option(last_share(clock, back * share), data.time_unit, data.written_times) for back in range(n, 0, -1)
    ]
    spans = itertools.pairwise([*starts, protocol.test_until])
    return [timed.but(test_share=0, test_from=start, test_until=end) for start, end in spans]
