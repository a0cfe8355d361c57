"""From a protocol's held-out queries to a `Fold`, with its fingerprint, its audit and its methods paragraph."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from receval_nb.common.arrays import Array, changes
from receval_nb.common.cautions import Caution
from receval_nb.datasets.dataset import PARTS, TRAIN, VALIDATION, Origin
from receval_nb.datasets.graph import Edges
from receval_nb.io.files import content_hash
from receval_nb.protocols.account import Fate, funnel_in_words, periods_in_words
from receval_nb.protocols.audit import audit, catalogue_facts, caution_of
from receval_nb.protocols.column_inputs import numbered
from receval_nb.protocols.fold import Fold, answer_content, query_content, training_content
from receval_nb.protocols.friends import FriendIndex
from receval_nb.protocols.held_out import HeldOut
from receval_nb.protocols.inputs import Train
from receval_nb.protocols.shared_options import Protocol
from receval_nb.protocols.split_info import SplitInfo
from receval_nb.protocols.time_split import duration_in_words
from receval_nb.protocols.timeline import Timeline


def training_data(line: Timeline, parts: Array, *, task: str, context: int | None) -> tuple[Train, dict[str, Array]]:
    """Return what models train on, and the columns of all events of the timeline as models get them."""
    data = line.data
    of_events = numbered(data.event_columns, parts == TRAIN)
    of_users = numbered(data.user_columns, np.bincount(data.users[parts == TRAIN], minlength=len(data.user_ids)) > 0)
    chosen = parts == TRAIN if data.labels is None else (parts == TRAIN) & data.labels
    users, items, times = data.users[chosen], data.items[chosen], data.times[chosen]
    by_time = slice(None) if data.sessions is None else np.lexsort((times, users))
    train = Train(
        task=task,
        user_ids=data.user_ids,
        item_ids=data.item_ids,
        users=users,
        items=items,
        times=times,
        time_unit=data.time_unit,
        context=context,
        categories=data.categories,
        item_features=data.item_features,
        attributes=data.attributes,
        friend_index=FriendIndex(
            data.edges or Edges.none(), users[by_time], items[by_time], times[by_time], data.time_unit
        ),
        sessions=None if data.sessions is None else np.cumsum(changes(data.sessions[chosen])) - 1,
        event_columns={name: values[chosen] for name, values in of_events.values.items()},
        user_columns=of_users.values,
        column_categories=of_events.categories | of_users.categories,
        is_predicted=None if line.is_predicted is None else line.is_predicted[chosen],
    )
    return train, of_events.values


def assemble(
    protocol: Protocol,
    line: Timeline,
    train: Train,
    held_out: Mapping[int, HeldOut],
    first_fit: Fold | None,
    *,
    parts: Array,
    fates: Array,
    origin: Origin,
    facts: dict[str, float],
    why: str = "",
) -> Fold:
    """Return the fold that scores the last of the `held_out` parts: the test part, or else the validation part.

    `fates` says what became of each event of that part.
    """
    stage = max(held_out)
    summary, funnel = line.summary(parts, stage), line.funnel(parts, stage, fates)
    scored_times = line.data.times[(parts == stage) & (fates == Fate.SCORED)]
    data, parts = line.on_catalogue(parts)
    validation, scored = held_out[VALIDATION], held_out[stage]
    content = [*training_content(train), *query_content(validation.queries), *query_content(scored.queries)]
    content += [*answer_content(validation), *answer_content(scored)]
    content += [first_fit.fingerprint] if first_fit else []
    tested = np.flatnonzero(np.bincount(scored.queries.users))
    facts = {"test_queries": len(scored), "test_users": len(tested), **facts}
    facts["cold_users"] = int((~np.isin(tested, train.users)).sum())
    facts |= catalogue_facts(protocol, line, data, train, scored_times)
    checks = tuple(check._asdict() for check in audit(protocol, data, train, scored.queries, facts, funnel))
    known = {Caution.of(warning).kind for warning in origin.warnings}  # the reader checks the graph too
    alarms = [caution_of(check) for check in checks if check["status"] == "warning" and check["check"] not in known]
    origin = origin.adding(warnings=alarms)
    has_ties = ((np.diff(data.times) == 0) & (np.diff(data.users) == 0)).any()
    options = protocol._recorded_options()
    periods = periods_in_words(summary) if line.cuts else ""
    design = protocol._methods_text(timeless=data.time_unit == "position" and not has_ties, periods=periods)
    design = " ".join(filter(None, [design, why, funnel_in_words(funnel, PARTS[stage])]))
    if data.sessions is not None:
        design += " A history is the session so far, and training pairs stay within a session."
        design += " What is held out is a whole session." if protocol.holdout in ("last", "share") else ""
        design += " The filter, the friends and the unit of the test are the user."
    if line.cuts and not protocol.refit and scored is not validation:
        age = duration_in_words(line.cuts.test - int(train.times.max()), data.time_unit)
        design += f" Models are not refitted, so their newest training event is {age} old when the test period starts."
    if options.get("candidates") is not None:  # its path is no business of a report's
        options["candidates"] = origin.sources[-1].name
    study = SplitInfo(
        audit=checks,
        origin=origin,
        protocol={"name": type(protocol).__name__, **options},
        design=design,
        measures=protocol.measures(),
        fingerprint=content_hash(*content),
        facts=facts,
        stage=PARTS[stage],
        summary=summary,
        funnel=funnel,
    )
    data = replace(data, origin=origin)
    return Fold(
        protocol=protocol,
        data=data,
        train=train,
        validation=validation,
        scored=scored,
        study=study,
        parts=parts,
        first_fit=first_fit,
        line=replace(line),
        scored_times=scored_times,
    )
