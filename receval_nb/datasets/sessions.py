"""Sessions: from a column of the log, or from the idle time between a user's events."""

import contextlib
import datetime
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from receval_nb.common.arrays import changes, pair_keys
from receval_nb.common.errors import InputError
from receval_nb.common.words import count
from receval_nb.datasets.dataset import Dataset, encode
from receval_nb.io.ids import TEXT
from receval_nb.io.table import InputTable
from receval_nb.io.times import PER_SECOND

Session = str | datetime.timedelta


def session_column(log: InputTable, session: Session) -> str:
    """Return the name of the column that `session` refers to, or "" if `session` is an idle time such as "30min"."""
    if isinstance(session, datetime.timedelta):
        return ""
    try:
        return log.column_named(session)
    except InputError as error:
        with contextlib.suppress(ValueError):
            if re.fullmatch(r"\s*[\d.]+\s*[a-zA-Z].*", str(session)) and pd.Timedelta(session):
                return ""
        raise InputError(f"session must be a column, or an idle time such as '30min'. {error}") from None


def with_sessions(data: Dataset, log: InputTable, session: Session) -> Dataset:
    if column := session_column(log, session):
        role = next((role for role, name in log.named.items() if name == column and role in log), "")
        codes, names = encode(log.coded(role) if role else log.other(column, "session").coded("session"))
        # Many logs number each user's sessions from 1.
        keys, sessions = np.unique(pair_keys(data.users, codes, len(names)), return_inverse=True)
        ids, how = names[keys % len(names)], f"The column {column!r} gives"
    else:
        if data.time_unit not in PER_SECOND or (idle := pd.Timedelta(session)) <= pd.Timedelta(0):
            raise InputError(
                f"session={session!r} needs a log with real times, and an idle time above 0. Or name a column."
            )
        order = np.lexsort((data.times, data.users))
        pauses = np.diff(data.times[order], prepend=0) > idle.value * PER_SECOND[data.time_unit] // 10**9
        sessions = np.empty_like(order)
        sessions[order] = np.cumsum(changes(data.users[order]) | pauses) - 1
        ids, how = pd.RangeIndex(sessions.max() + 1).astype(TEXT), f"Pauses of over {session} give"
    origin = data.origin.adding(notes=[f"{how} {count(len(ids), 'session')}."])
    return replace(data, sessions=sessions, session_ids=ids, origin=origin)
