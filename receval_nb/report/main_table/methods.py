"""One methods text for several datasets. What they share is said once."""

import re
from collections.abc import Mapping, Sequence

from receval_nb.common.words import listing
from receval_nb.report.main_table.studies import Studies
from receval_nb.report.section import Section
from receval_nb.report.sections.methods import Paragraph, as_files, opening_of, paragraphs_of, protocol_of, sources_of

_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")


def shared_methods_section(studies: Studies) -> Section:
    return Section("methods", "Methods", ["".join(paragraph) for paragraph in _paragraphs(studies)])


def shared_methods_files(studies: Studies) -> dict[str, str]:
    opening = [piece for results in studies.results.values() for piece in (*opening_of(results), " ")]
    sources = _once_each({name: [list(sources_of(results))] for name, results in studies.results.items()})
    return as_files([opening[:-1], *_paragraphs(studies), *sources])


def _paragraphs(studies: Studies) -> list[Paragraph]:
    protocols = {name: _BETWEEN_SENTENCES.split(protocol_of(results)) for name, results in studies.results.items()}
    shared = [
        sentence for sentence in next(iter(protocols.values())) if all(sentence in each for each in protocols.values())
    ]
    own = {
        name: [[" ".join(sentence for sentence in each if sentence not in shared)]] for name, each in protocols.items()
    }
    others = {name: paragraphs_of(request) for name, request in studies.requests.items()}
    return [*([[" ".join(shared)]] if shared else []), *_once_each(own), *_once_each(others)]


def _once_each(by_dataset: Mapping[str, Sequence[Paragraph]]) -> list[Paragraph]:
    """Return each paragraph once. One that does not hold for all datasets names those that it holds for."""
    places: dict[tuple[str, ...], list[str]] = {}
    for name, paragraphs in by_dataset.items():
        for paragraph in filter(any, paragraphs):
            places.setdefault(tuple(paragraph), []).append(name)
    ordered = sorted(places, key=lambda paragraph: -len(places[paragraph]))
    return [
        each if len(places[each]) == len(by_dataset) else [f"On {listing(places[each])}: ", *each] for each in ordered
    ]
