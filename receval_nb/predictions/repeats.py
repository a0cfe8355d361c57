"""Items that are listed twice for one query: either one list repeats them, or several lists were read as one."""

import pandas as pd

from receval_nb.common.arrays import Array
from receval_nb.common.errors import InputError
from receval_nb.io.list_cells import PLACE
from receval_nb.io.table import InputTable

REPEAT_REMEDY = (
    "If the rows are of several seeds or queries, add a column that tells them apart. If one list really repeats an "
    "item, set duplicates='first' to keep its first place."
)
_TELL_APART = "Tell them apart by a column called query, seed or model, or give each seed its own file."


def entries_of(table: InputTable) -> pd.DataFrame:
    """Return a frame with each row's query number, its sort key `place` (lowest is best), and its item as text."""
    query_columns = pd.DataFrame({role: table.text(role).array for role in ("user", "query") if role in table})
    place = table.numbers("rank") if "rank" in table else -table.numbers("score")
    query = query_columns.groupby(list(query_columns), sort=False).ngroup()
    return pd.DataFrame({"query": query, "place": place, "entry": table.text("item").to_numpy(object)})


def copies_of_whole_lists(rows: pd.DataFrame) -> Array:
    """Mark the second copy of a list, as distributed inference writes one to fill its last batch."""
    has_twin = rows.duplicated(keep=False)
    is_varied = rows.groupby("query")["entry"].transform("nunique") > 1
    return (rows.duplicated() & has_twin.groupby(rows["query"]).transform("all") & is_varied).to_numpy()


def has_several_lists(table: InputTable) -> bool:
    """Whether a query has several cells of lists."""
    if PLACE not in table:
        return False
    starts = table.frame[table.frame[PLACE].to_numpy() == 1]
    return bool(starts[[role for role in ("user", "query") if role in table]].duplicated().any())


def refuse_mixed_lists(table: InputTable, rows: pd.DataFrame) -> None:
    """Raise if a query has several different lists, which keeping each item's first place would merge."""
    kept = ~copies_of_whole_lists(rows)
    table, rows = table.take(kept), rows[kept]
    is_repeat = rows.duplicated(["query", "entry"])
    other_columns = list(table.others) if is_repeat.any() else []
    for name in other_columns:
        keyed = rows.assign(key=table.other(name, "key").text("key").array)
        makes_lists = 2 * len(keyed[["query", "key"]].drop_duplicates()) <= len(rows)
        if makes_lists and 2 * keyed.duplicated(["query", "key", "entry"]).sum() <= is_repeat.sum():
            raise InputError(
                f"{table.name} has several lists for one query, which its column {name!r} tells apart. Say what that "
                f"is, with rv.columns(file, query={name!r}), seed= or model=; or remove it, if the lists are one."
            )
    shares_place = rows.duplicated(["query", "place"], keep=False)
    by_query = rows.assign(is_repeat=is_repeat, shares_place=shares_place).groupby("query")
    starts_again = by_query["shares_place"].all() & by_query["is_repeat"].any() & (by_query["place"].nunique() > 1)
    if has_several_lists(table) or ("rank" in table and starts_again.any()):
        raise InputError(f"{table.name} has several different lists for one query. {_TELL_APART}")
