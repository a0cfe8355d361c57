"""HTML from a notebook or from a saved page, made safe to stand in a report."""

import re

import nh3
from bs4 import BeautifulSoup

from receval_nb.report.anonymise import scrub

_TAGS = nh3.ALLOWED_TAGS | {"section", "tfoot"}
_ATTRIBUTES = {
    **nh3.ALLOWED_ATTRIBUTES,
    "*": {"class", "id", "title", "style", "scope", "tabindex"},
    "a": {"href", "download"},
    "details": {"open"},
}
#: None of these can load a file.
_STYLES = {"color", "background-color", "font-weight", "font-style", "text-align", "text-decoration", "width"}
#: What a link may point to: a page, a place in this one, or a table to download.
_LINK = re.compile("https?:|#|data:text/(csv|plain);")


def inert(html: str) -> str:
    """Return the HTML without anything that runs, loads from outside, or names this machine.

    >>> inert('<p onclick="go()">A <img src="https://example.org/a.png" alt="cat"></p><script>go()</script>')
    '<p>A [An image that is not stored in the notebook: cat]</p>'
    """
    soup = BeautifulSoup(html, "html.parser")
    for image in soup.find_all("img"):
        if not str(image.get("src", "")).startswith("data:"):
            image.replace_with(f"[An image that is not stored in the notebook: {image.get('alt', '')}]")
    for text in soup.find_all(string=True):
        if (clean := scrub(str(text))) != text:
            text.replace_with(clean)
    return nh3.clean(
        str(soup),
        tags=_TAGS,
        attributes=_ATTRIBUTES,
        attribute_filter=_without_outside_address,
        url_schemes={"http", "https", "data"},
        filter_style_properties=_STYLES,
        link_rel=None,
    )


def _without_outside_address(tag: str, attribute: str, value: str) -> str | None:
    is_refused = (attribute == "href" and not _LINK.match(value)) or (attribute == "src" and value[:5] != "data:")
    return None if is_refused else value
