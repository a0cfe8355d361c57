"""Parsing one cell of a paper's table: a metric's name, a score, a gain, or a mark for a missing score."""

import math
import re
import unicodedata
from decimal import Decimal
from typing import NamedTuple

from receval_nb.common.errors import InputError
from receval_nb.io.columns import words_in

#: A metric's family and its cut-off, which is infinite if it has none.
Metric = tuple[str, float]

_NAMES = {"recall": "rec|recall|hr|hits?|hit[ _-]?ra(?:te|tio)", "ndcg": "ndcg", "mrr": "mrr"}
_NAMES["precision"] = "prec?|precision"
_LETTERS = {"recall": "r|h", "ndcg": "n", "mrr": "m", "precision": "p"}
_WORD_START, _WORD_END = r"(?<![^\W_])", r"(?![^\W_])"
_CUTOFF = rf"(?P<k>[1-9]\d*){_WORD_END}"
_DEEPEST = 100_000
#: A number after any markup, and the marks or the spread that follow it.
_NUMBER = re.compile(
    r"(?:[\s*_$({`]|\\[a-z]+)*(?P<sign>[-+−–↑↓▲▼]?)\s*(?P<number>(?:\d*[.,])?\d+(?:[eE][-+]?\d\d?)?)(?P<rest>.*)", re.S
)
#: After a number, these show that it is only a part of the cell's value: 1.2.3, 0.1/0.2 and 1.2×10^-3.
_NUMBER_CONTINUES = r"[.,]\d|[\s*}$]*/\s*\.?\d|\s+\.?\d|\s*(×|x|·|\\times)\s*10"
#: The percent sign of the score itself, as in 12.3% and 12.3±0.2%. One in brackets belongs to a gain.
_OWN_PERCENT = r"[\s*_$}]*((±|\+/?-|\\pm)\s*[\d.,]+\s*)?\\?%"
_NO_SCORE = r"(?i)[\W_]*(n\W?a|nan|none|null|x|oo[mt]|o\.o\.[mt]|dnf|tle|time\W?out|out of (memory|time))?[\W_]*"
_GAIN_WORDS = r"imp|impr|impv|improv|improve[sd]?|improvements?|gains?|δ|delta|diff|increase|lift|uplift|ri|relaimpr"
_STATISTICS = r"total|sum|std|sd|stdev|stddev|se|sem|ci|p ?val(ue)?s?|t ?test"
_QUALIFIERS = r"rel|relative|abs|absolute|avg|average|mean|max|min|pct|percent|percentage"


class Value(NamedTuple):
    number: float
    digits: int
    is_percentage: bool


def split_heading(heading: str) -> tuple[Metric, str] | None:
    """Return the metric that a heading names and the rest of its text, such as a dataset; or None.

    >>> split_heading("Toys HR@10 (%)"), split_heading("Top-5 NDCG"), split_heading("AUC")
    ((('recall', 10), 'Toys'), (('ndcg', 5), ''), None)
    """
    text = re.sub(r"[%↑*$()\[\]{}]", " ", heading).strip()
    for family, names in _NAMES.items():
        named = rf"{_WORD_START}(?:{names})(?:@[kn]\s)?[\s@_-]*(?:(?:at|top|k\s*=)[\s_-]*)?{_CUTOFF}"
        by_letter = rf"{_WORD_START}(?:{_LETTERS[family]})\s*@\s*{_CUTOFF}"
        alone = rf"^(?:{_LETTERS[family]})[\s_-]*(?:at[\s_]*)?{_CUTOFF}$"
        apart = rf"(?:@|{_WORD_START}(?:top|k\s*=))[\s-]*{_CUTOFF}\s+(?:{names})(?:@[kn])?{_WORD_END}(?!@)"
        for pattern in (named, by_letter, alone, apart):
            if found := re.search(pattern, text, re.IGNORECASE):
                if int(found["k"]) > _DEEPEST:
                    raise InputError(f"The cut-off of {heading} is over {_DEEPEST:,}. Remove that column.")
                return (family, int(found["k"])), _around(found)
    if "@" not in text and (found := re.search(rf"{_WORD_START}mrr{_WORD_END}", text, re.IGNORECASE)):
        return ("mrr", math.inf), _around(found)
    return None


def _around(found: re.Match[str]) -> str:
    before, after = found.string[: found.start()], found.string[found.end() :]
    return " ".join(f"{before} {after}".strip(" _-/:,.").split())


def names_a_metric(cell: str) -> bool:
    """Whether a cell names a metric, or half of one, as when a header has "NDCG" in one row and "@10" in the next."""
    names = "|".join(_NAMES.values())
    return bool(re.search(rf"@\s*\d|{_WORD_START}({names})\d*{_WORD_END}(?!-[a-z])", cell, re.IGNORECASE))


def names_a_gain(label: str) -> bool:
    """Whether this is the name of a row or column of gains, sums, spreads or p-values.

    >>> names_a_gain("Rel. Improv. over SASRec (%)"), names_a_gain("Improved GRU4Rec")
    (True, False)
    """
    words = " ".join(words_in(re.sub(r"^\W*[∆△▲↑]", "Δ ", label)))
    named = rf"(({_QUALIFIERS}) )*({_GAIN_WORDS}|{_STATISTICS})( ({_QUALIFIERS}|\d+))*( (vs|v s|over|on|to|w r t) .*)?"
    return bool(re.fullmatch(named, words))


def read_score(cell: str) -> Value | None:
    """Return the score that a cell starts with. A number with a sign is a change, and no score.

    >>> read_score("**0.150** (+3.4%)"), read_score("+3.4%")
    (Value(number=0.15, digits=3, is_percentage=False), None)
    """
    found = _number_in(cell)
    if not found or found["sign"]:
        return None
    number = Decimal(found["number"].replace(",", "."))
    digits = max(-int(number.as_tuple().exponent), 0)
    return Value(float(number), digits, bool(re.match(_OWN_PERCENT, found["rest"])))


def is_change(cell: str) -> bool:
    """Whether a cell starts with a number that has a sign or an arrow."""
    return bool((found := _number_in(cell)) and found["sign"])


def is_missing_score(cell: str) -> bool:
    """Whether a cell is empty, or has a dash, OOM or the like."""
    return bool(re.fullmatch(_NO_SCORE, cell))


def _number_in(cell: str) -> re.Match[str] | None:
    marked = re.sub("[⁰¹²³⁴-⁹₀-₉]", "^", cell)  # or the next line would turn a footnote into a digit
    found = _NUMBER.fullmatch(unicodedata.normalize("NFKC", marked))
    if not found or re.match(_NUMBER_CONTINUES, found["rest"]):
        return None
    is_name = found["number"].isdecimal() and re.match(r"-?[^\W\d_]", found["rest"])  # such as 30Music
    return None if is_name else found
