"""Whether a column of ids looks like one kind of thing, or holds what a misread file leaves there."""

import pandas as pd

#: What an id is not. The first pattern that fits names a value.
_STRAYS = {
    "dates": r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[/.]\d\d?[/.]\d{4})([T ]\d\d?:.*)?",
    "clock times": r"\d\d?:\d\d(:\d\d(\.\d+)?)?",
    "pieces of JSON or of lists": r"""[\[{]\S*[^\]}\s]|[^\[{\s]\S*[\]}],?|"[^"]*"[:,]|[\[{]".*|[\[\]{}]""",
    "lists of numbers": r"\d+([,;|] ?\d+){2,}",
    "decimal numbers": r"\d\.\d{1,2}",
}
_SAMPLE = 20_000


def stray_ids(values: pd.Series) -> dict[str, str]:
    """An example of each kind of value that is no id and is over 1% of all. Decimals count only beside other ids.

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
