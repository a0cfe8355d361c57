"""The usual names of columns, and matching them to a file's header."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from receval_nb.common.errors import InputError, examples, raise_all

# Within a role, a name in an earlier group wins. Two names from one group are ambiguous.
_USUAL = {
    "user": ["user userid uid", "reviewerid customer customerid visitorid memberid", "sessionid session"],
    "item": [
        "item itemid iid",
        "parentasin",
        "asin product productid movie movieid businessid videoid bookid trackid songid articleid artistid "
        "bookmarkid tagid gameid sku",
        "sequenceitemids",
    ],
    "time": [
        "timestamp",
        "unixreviewtime sorttimestamp timestampms timems unixtime",
        "ts datetime eventtime createdat",
        "time date",
        "sequencetimestamps",
    ],
    "label": ["label", "click clicked isclick"],
    "category": ["category categoryid cateid cate", "categories genre genres"],
    "attribute": [
        "attribute attributes attributeid attr",
        "genre genres class",
        "categories category",
        "tag tags brand brands",
    ],
    "truster": ["user userid uid", "source sourceid truster trustor follower followerid from src user1"],
    "friend": [
        "friend friendid contactid",
        "target targetid trustee followee followeeid to dst user2",
        "friends friendlist friendids following followees contacts",
    ],
    "negatives": ["negatives negitems negitemids negativeitems negativesamples negs", "candidates candidateitems"],
    "query": ["query queryid qid", "impressionid"],
    "score": ["score", "prediction pred probability prob"],
    "rank": ["rank"],
    "relevance": ["relevance rel", "relevant isrelevant"],
    "listed": ["items itemids itemidlist itemlist recommendations recommended recs predictions labels groundtruth"],
    "history": ["itemidlist history itemhistory histitemid histitemids historyitemids historyitemid"],
    "rating": ["rating ratings stars overall", "sequenceratings"],
    "title": ["title movietitle booktitle", "name itemname productname"],
    "model": ["model modelname algorithm method"],
    "seed": ["seed"],
    "part": ["part split"],
}

_RECBOLE_TYPE = r":(token|float)(_seq)?$"

Choice = str | int | None
_BY_POSITION = ", or give its position from 0 if there is no header"


@dataclass(frozen=True)
class Role:
    """A column to look for: by the name or 0-based position in `chosen`, or else by its usual names.

    `option` is the argument with which the user can choose the column, if there is one; error messages name it. If
    several columns match, that is an error, unless the role is `idle`. Such a role is then left without a column.
    """

    chosen: Choice = None
    required: bool = True
    option: str = ""
    idle: bool = False


@functools.lru_cache(maxsize=4096, typed=True)
def key(name: object) -> str:
    """Normalise a column name for matching: drop its case, its punctuation and RecBole's type suffix.

    >>> key(" User_ID:token")
    'userid'
    """
    bare = re.sub(_RECBOLE_TYPE, "", str(name).strip().casefold())
    return re.sub(r"[\W_]", "", bare)


def without_type(name: str) -> str:
    """Return a column's name without RecBole's type suffix."""
    return re.sub(_RECBOLE_TYPE, "", name.strip())


def words_in(name: object) -> list[str]:
    """Split a name into lower-case words, at punctuation and at capitals.

    >>> words_in("ga_sessionID"), words_in("(not set)")
    (['ga', 'session', 'id'], ['not', 'set'])
    """
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", without_type(str(name)))
    return re.findall(r"[^\W_]+", spaced.casefold())


def word_for(role: str) -> str:
    """Return the word that users know a role by, in messages and in `rv.columns`."""
    return {"truster": "user", "listed": "items"}.get(role, role)


def is_usual(name: object, role: str) -> bool:
    return any(key(name) in group.split() for group in _USUAL.get(role, ()))


def candidates(header: Sequence[object], name: str, role: Role) -> list[int]:
    """The positions in the header that could play the role."""
    if isinstance(role.chosen, int):
        return [role.chosen] if 0 <= role.chosen < len(header) else []
    if role.chosen and (exact := [i for i, cell in enumerate(header) if str(cell).strip() == role.chosen]):
        return exact
    keys = [key(cell) for cell in header]
    for group in [key(role.chosen)] if role.chosen else _USUAL.get(name, ()):
        if found := [i for i, cell in enumerate(keys) if cell in group.split()]:
            return found
    return []


def match(header: Sequence[object], roles: Mapping[str, Role], where: str) -> dict[str, int]:
    """The position of each role that the header has. Raises for all missing or ambiguous roles at once."""
    positions, faults = {}, []
    for name, role in roles.items():
        found = candidates(header, name, role)
        word = word_for(name)
        how = f"Name it with the option {role.option}" if role.option else f"Name it with rv.columns(file, {word}=...)"
        if len(found) == 1:
            positions[name] = found[0]
        elif found and not role.idle:
            both = examples(header[i] for i in found)
            faults.append(f"{where} has several columns that could be the {word}: {both}. Pick one. {how}.")
        elif not found and (role.required or role.chosen is not None):
            wanted = f"{word} column" if role.chosen is None else f"column {role.chosen!r} for the {word}"
            if len(header) == 1:
                how = f"If that is several column names, set the option sep to their delimiter. {how}"
            faults.append(f"{where} has no {wanted}; its header is {examples(header, 12)}. {how}{_BY_POSITION}.")
    raise_all(faults)
    named = {positions[name] for name in positions if roles[name].chosen is not None}
    positions = {name: i for name, i in positions.items() if roles[name].chosen is not None or i not in named}
    if missing := [name for name, role in roles.items() if role.required and name not in positions]:
        raise InputError(f"{where}: the {missing[0]}'s column was chosen for something else. Give each its own column.")
    if len(set(positions.values())) < len(positions):
        raise InputError(f"{where}: one column was chosen for two of {', '.join(positions)}. Give each its own column.")
    return positions
