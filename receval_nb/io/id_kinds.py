"""Detecting values that end up in a column of ids when a file is misread, such as dates and pieces of JSON."""

import pandas as pd

#: Kinds of value that are unlikely to be ids. A value belongs to the first kind whose pattern it matches.
_STRAYS = {
    "dates": r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4})([T ]\d\d?:.*)?",
    "clock times": r"\d\d?:\d\d(:\d\d(\.\d+)?)?",
    "pieces of JSON or of lists": r"""[\[{]\S*[^\]}\s]|[^\[{\s]\S*[\]}],?|"[^"]*"[:,]|[\[{]".*|[\[\]{}]""",
    "lists of numbers": r"\d+([,;|] ?\d+){2,}",
    "decimal numbers": r"\d\.\d{1,2}",
}
_SAMPLE = 20_000


def stray_ids(values: pd.Series) -> dict[str, str]:
    """Return an example of each kind of value that does not look like an id and makes up over 1% of the column.

    Decimal numbers are not reported if all the ids are decimal numbers.

    >>> stray_ids(pd.Series(["i7", "2020-01-31", "12:30"]))
    {'dates': '2020-01-31', 'clock times': '12:30'}
    >>> stray_ids(pd.Series(["i7", "12", "Up [2009]"]))
    {}
    """
    rest = values.iloc[:: -(-len(values) // _SAMPLE) or 1]
    total = len(rest)
    found = {}
    for kind, pattern in _STRAYS.items():
        fits = rest.str.fullmatch(pattern)
        is_own_kind = kind == "decimal numbers" and rest.str.fullmatch(r"[\d.]+\.\d+").all()
        if fits.sum() > total / 100 and not is_own_kind:
            found[kind] = rest[fits].iloc[0]
        rest = rest[~fits]
    return found
