"""Warnings that a log may have been misread: an unused column that seems to matter, or implausible values."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from receval_nb.common.arrays import Array, changes, distinct, pair_keys
from receval_nb.common.cautions import Caution
from receval_nb.common.errors import InputError, examples
from receval_nb.common.words import count, listing, share
from receval_nb.datasets.dataset import Dataset
from receval_nb.io.columns import is_usual, key, words_in
from receval_nb.io.id_kinds import stray_ids
from receval_nb.io.ids import Coded
from receval_nb.io.table import LABELS, InputTable
from receval_nb.io.times import PER_SECOND, read_times

#: The checks look at a sample of about this many rows.
_SAMPLE_ROWS = 50_000
_TIMELIKE = (
    r"(?!.*(play|watch|dwell|durat|length|spent|stay|zone|times$)).*(time|date|hour|clock|minute|^ts|ts$|^day$|edat$).*"
)
# The next three patterns match a name's words, joined by single spaces.
#: "ga session id" and "visit", but not "session length" or "time in session".
_SESSIONLIKE = (
    r"(?!.*\b(in|per|of|since|is|has|new|first|last) )(.* )?(user|browser)?(session|sess|visit|sid)"
    r"|.*(session|sess|visit) ?(id|uu?id|guid|key|token|hash|code|no|nr|num|number|index|idx)\b.*"
)
#: "event name" and "user action", but not "event id".
_KINDLIKE = r"(.* )?(event|action|behaviou?r|interaction|activity|feedback) ?(type( ?id)?|name|kind|code)?|type|btag"
#: "NULL", "(not set)", "<unk>" and "unknown_user"; and ids without a letter or a digit, such as "?".
_PLACEHOLDER = (
    r"((user|customer|item|product) )?"
    r"(null|none|nan|n ?a|nil|undefined|unk|unknown|unset|unassigned|unspecified|anon(ymous)?|guest|missing|empty|blank"
    r"|deleted|other|not ?(set|available|provided|applicable|found|logged in)"
    r"|no ?(user|customer|item|product|id|value))"
    r"( ?(user|customer|visitor|item|product))?( ?id)?|0{4,}( 0+)+|"
)
_YEAR = 365 * 86_400


def about_ignored(log: InputTable, data: Dataset, decided: Collection[str]) -> Iterator[str]:
    """Yield a warning for each unused column that looks like a user, item, session, event type, label or time.

    `decided` names what needs no warning: the roles whose column the user chose, and the columns that a filter used or
    that the user set to be ignored.
    """
    names = [name for name in log.others if name not in decided]
    if not names:
        return
    stride = -(-len(log) // _SAMPLE_ROWS)  # all rows of every so many users
    rows = np.flatnonzero(data.users % stride == data.users[0] % stride)
    sample = log.take(rows)
    ids = {"user": data.users[rows], "item": data.items[rows]}
    for name in names:
        codes, values = Coded.of(sample.other(name, "other").text("other"))
        if len(values) < 2:
            continue
        ignored = f"The column {name!r} was not used"
        # A column that is constant within each user, or each item, describes them and not the event.
        is_attribute = any(_determines(own, codes) and len(distinct(own)) < 0.9 * len(rows) for own in ids.values())
        for role, own in ids.items():
            if (
                role not in decided
                and is_usual(name, role)
                and "session" not in key(name)
                and _is_alternative_id(own, codes)
            ):
                chosen = log.named[role]
                fact = f"{ignored}, and names other {role}s than {chosen!r} does."
                yield _data_caution(fact, f"Set {role} to the one that you mean.")
        if is_attribute:
            continue
        if _has_words(name, _SESSIONLIKE) and data.sessions is None:
            yield _data_caution(
                f"{ignored}, but looks like a session: each history runs across all of its user's sessions.",
                f"Set session={name!r}, or ignore=[{name!r}].",
            )
        elif _has_words(name, _KINDLIKE) and len(values) <= 30:
            yield _data_caution(
                f"{ignored}, so rows of every kind count as choices: {examples(values, 6)}.",
                f"To predict some kinds from all, set event_columns=[{name!r}], and predict={{{name!r}: [...]}} in the "
                f"protocol. Or keep some rows with where={{{name!r}: [...]}}, or all with ignore=[{name!r}].",
            )
        elif data.labels is None and len(values) == 2 and set(values.str.lower().map(LABELS)) == {0, 1}:
            if not key(name).startswith("verified"):
                yield _data_caution(
                    f"{ignored}, but could be a label: every row counts as a choice, also where it is 0.",
                    f"Set label={name!r}, or ignore=[{name!r}].",
                )
        elif is_usual(name, "history"):
            fact = f"{ignored}: histories were built from the log's own rows."
            yield _data_caution(fact, f"If that is right, set ignore=[{name!r}].")
        elif "time" in log and (how := _other_order(sample.other(name, "time"), ids["user"], data.times[rows])):
            yield _data_caution(
                f"{ignored}, but {how} {log.named['time']!r} does.",
                "Set time to the right one, or to [date, time of day] if two columns share the work; or "
                f"set ignore=[{name!r}].",
            )


def about_values(data: Dataset) -> Iterator[tuple[str, str]]:
    """Yield a warning for each implausible id or time, paired with a sentence that quotes the ids concerned.

    The two are separate because reports store the warning, and must not contain ids.
    """
    for role, codes, ids in (("user", data.users, data.user_ids), ("item", data.items, data.item_ids)):
        if strays := stray_ids(ids[codes[:: -(-len(codes) // _SAMPLE_ROWS)]].to_series()):
            advice = f"Check that the right column was read as the {role}."
            yield (
                _data_caution(f"The {role} ids include {listing(strays)}.", advice),
                f"It has {examples(strays.values())}.",
            )
        sizes = np.bincount(codes, minlength=len(ids))
        typical = np.median(sizes[sizes > 0])
        is_suspect = sizes >= max(3 * typical, 5, 0.005 * len(codes))
        is_suspect[is_suspect] = [each in ("\\N", "-1") or _has_words(each, _PLACEHOLDER) for each in ids[is_suspect]]
        if role == "user":
            is_suspect |= sizes >= max(20 * typical, 0.1 * len(codes))
        for place in np.flatnonzero(is_suspect):
            fact = f"One {role} has {share(int(sizes[place]), len(codes), 'event')}, and may stand for unknown {role}s."
            yield _data_caution(fact, "If it does, remove its rows."), f"Its id is {ids[place]!r}."
    if data.time_unit in PER_SECOND and len(data.times) >= 30:
        yield from ((caution, "") for caution in _stray_times(np.sort(data.times), data.time_unit))


def _has_words(name: str, pattern: str) -> bool:
    """Whether the words of a name match the pattern.

    Capitals separate words in `sessionId` but not in `NaN`, so the name is tried both as it is and in lower case.
    """
    return any(re.fullmatch(pattern, " ".join(words_in(each))) for each in (name, name.lower()))


def _stray_times(times: Array, unit: str) -> Iterator[str]:
    """Yield a warning if some of the sorted times lie far from all the others.

    The times are cut into periods at each pause of over a year. The main periods are those that hold the middle half of
    the events. A neighbouring period joins them if the pause between is at most twice their length. Events in any other
    period are reported.
    """
    pauses = np.diff(times)
    starts = np.flatnonzero(pauses > _YEAR * PER_SECOND[unit]) + 1
    bounds = [0, *starts, len(times)]
    first = np.searchsorted(starts, len(times) // 4, side="right")
    last = np.searchsorted(starts, (3 * len(times) - 1) // 4, side="right")
    while True:
        main = times[bounds[first] : bounds[last + 1]]
        longest_pause = 2 * (int(main[len(main) * 99 // 100]) - int(main[len(main) // 100]))
        if first > 0 and pauses[bounds[first] - 1] <= longest_pause:
            first -= 1
        elif last < len(starts) and pauses[bounds[last + 1] - 1] <= longest_pause:
            last += 1
        else:
            break
    if len(main) < len(times):
        stray_starts = times[[*bounds[:first], *bounds[last + 1 : -1]]]
        dates = np.datetime_as_string(stray_starts.astype(f"datetime64[{unit}]"), "D")
        yield _data_caution(
            f"The times of {count(len(times) - len(main), 'event')} lie far outside the rest, such as "
            f"{listing(dates[:5])}. If they stand for unknown times, those events are out of order.",
            "Correct or remove them.",
        )


def _data_caution(fact: str, advice: str) -> Caution:
    return Caution(fact, advice, "data")


def _determines(first: Array, second: Array) -> bool:
    """Whether each value of `first` always comes with the same value of `second`."""
    return len(distinct(pair_keys(first, second, int(second.max()) + 1))) == len(distinct(first))


def _is_alternative_id(chosen: Array, other: Array) -> bool:
    """Whether the column `other` could hold the ids in place of the column `chosen`.

    A column that only groups or subdivides the chosen ids, as a parent ASIN groups ASINs, does not count. The exception
    is a chosen column with a different value in nearly every row, which may just number the rows.
    """
    numbers_rows = len(distinct(chosen)) > 0.95 * len(chosen) > len(distinct(other))
    return numbers_rows or not (_determines(chosen, other) or _determines(other, chosen))


def _other_order(column: InputTable, users: Array, times: Array) -> str:
    """Return a phrase on how a column orders users' events differently from `times`.

    Return "" if the column holds no times, or gives the same order.
    """
    has_time_name = re.fullmatch(_TIMELIKE, key(column.named["time"]))
    if not has_time_name:
        return ""
    try:
        other = read_times(column)
        values, is_real = other.values, other.unit in PER_SECOND
    except InputError:
        text = column.text("time")
        if not text.str.fullmatch(r"\d\d?:\d\d.*").all():
            return ""
        values, is_real = pd.factorize(text, sort=True)[0], False
    order = np.lexsort((values, times, users))
    same_user = ~changes(users[order])[1:]
    tied = same_user & (np.diff(times[order]) == 0)
    moves = np.diff(values[order])
    least = max(0.01 * same_user.sum(), 1)
    if is_real and (same_user & (moves < 0)).sum() >= least:
        return "it puts users' events in another order than"
    return "it orders events more finely than" if (tied & (moves > 0)).sum() >= least else ""
