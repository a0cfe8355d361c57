"""`Split`: a dataset under a protocol, with its training events and its validation and test queries."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from receval_nb.datasets.dataset import TEST, VALIDATION, Dataset
from receval_nb.io.files import PathLike, located
from receval_nb.protocols.export import attribute_table, export_split
from receval_nb.protocols.fold import Fold
from receval_nb.protocols.shared_options import Protocol


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Split(Fold):
    """A dataset under a protocol: what models train on, and the validation and test queries that they answer."""

    #: The protocol as the user gave it. In `protocol`, the options that were left open have their values.
    given_protocol: Protocol
    make_validation_fold: Callable[[], Fold]

    @classmethod
    def of(cls, data: Dataset, protocol: Protocol, given: Protocol, *, labelled: bool) -> Self:
        """Split the data under a protocol that leaves no option open. A first fit gets nothing of the test period."""
        first_fit = None
        if protocol.refit:
            first = protocol.but(refit=False)
            first_fit = first._fold(first._arrange(data, labelled=labelled, without_test=True), VALIDATION)
        fold = protocol._fold(protocol._arrange(data, labelled=labelled), TEST, first_fit)
        parts = {field.name: getattr(fold, field.name) for field in fields(fold)}
        return cls(**parts, given_protocol=given, make_validation_fold=partial(_validation_fold, fold))

    @property
    def has_validation(self) -> bool:
        return len((self.first_fit or self).validation) > 0

    @cached_property
    def validation_fold(self) -> Fold:
        """The fold that scores the validation queries. It holds no test query."""
        return self.make_validation_fold()

    def export(self, folder: PathLike, *, test_answers: bool = True) -> Path:
        """Write the split for another framework. docs/predictions.md describes the files.

        Parameters
        ----------
        folder
            A new or empty folder.
        test_answers
            Without them, a program cannot read them, and `rv.score` needs the split itself.

        Returns
        -------
        Path
            The folder.
        """
        tables = partial(self.export_tables, test_answers=test_answers)
        return export_split(located(folder), self.study, tables, attribute_table(self.data), test_answers=test_answers)

    def __repr__(self) -> str:
        return (
            f"<Split of {self.study.title}: {len(self.train.items):,} training events, "
            f"{len((self.first_fit or self).validation):,} validation and {len(self.test):,} test queries, "
            f"fingerprint {self.fingerprint[:12]}>"
        )


def _validation_fold(test_fold: Fold) -> Fold:
    return test_fold.first_fit or test_fold.protocol._fold(replace(test_fold.line), VALIDATION)
