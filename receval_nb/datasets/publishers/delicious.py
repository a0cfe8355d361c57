"""Delicious (HetRec 2011): a row for each tag that a user put on a bookmark, and dated contacts."""

from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.copies import is_prepared, read_prepared
from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.io.sources import Folder


def read(folder: Folder, *, items: str = "tags") -> Dataset:
    """Read Delicious, with either "tags" or "bookmarks" as the `items`.

    A bookmark has a row for each of its tags. The protocol later keeps one of these repeated rows.
    """
    require_choice("items", items, ("tags", "bookmarks"))
    if is_prepared(folder):
        if items != "tags":
            raise InputError(f"{folder.path} holds a prepared copy, whose items are tags. Leave items unset.")
        return read_prepared(folder, "Delicious")
    events, contacts = "user_taggedbookmarks-timestamps.dat", "user_contacts-timestamps.dat"
    return read_log(
        folder.need(events, events),
        user="userID",
        item="tagID" if items == "tags" else "bookmarkID",
        time="timestamp",
        time_unit="ms",
        friends=folder.around().need(contacts, contacts),
        name=f"Delicious ({items})",
    )
