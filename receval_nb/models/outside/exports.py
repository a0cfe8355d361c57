"""The parts of an export that a program's two steps get: one has no test query, and the other no answer."""

from pathlib import Path

import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.protocols.export import TEST_ANSWERS, Tables, attribute_table, export_split, held_out_tables
from receval_nb.protocols.fold import Fold

QUERIES = "test_queries.csv"


def export_training(fold: Fold, folder: Path) -> None:
    def tables() -> Tables:
        return {name: table for name, table in fold.export_tables(test_answers=False).items() if "test_" not in name}

    export_split(folder, fold.study, tables, attribute_table(fold.data), test_answers=False)


def export_queries(fold: Fold, rows: Array | None, folder: Path) -> None:
    """Write the test queries, or only these rows of them, with their seen items or candidates."""
    tables = held_out_tables("test", fold.scored, fold.train, fold.fingerprint)
    del tables[TEST_ANSWERS]
    if rows is not None:
        asked = tables[QUERIES]["query"].iloc[rows]
        tables = {name: table[table["query"].isin(asked)] for name, table in tables.items()}
    export_split(folder, fold.study, lambda: tables, {}, test_answers=False)


def asked_in(queries: Path) -> pd.DataFrame:
    """Return the ids of an exported file's queries, and of their users."""
    return pd.read_csv(queries, usecols=["query", "user"], dtype=str, na_filter=False)
