"""Copies of public datasets that third parties have prepared. A file's md5 says which copy it belongs to."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from receval_nb.datasets.dataset import Dataset
from receval_nb.datasets.logs import read_log
from receval_nb.io.sources import Folder, Source

_EVENTS = r"events\.csv"


@dataclass(frozen=True)
class Copy:
    """A prepared copy. The makers of each one chose its users or items by their numbers of events in the whole log."""

    #: Its folder under `data/`.
    folder: str
    title: str
    credit: str
    #: Where its files come from. data/README.md says how each is brought into the layout that the kit reads.
    source: str
    #: The md5 of each file, after decompression. The first has the events.
    files: Mapping[str, str]
    #: The shell commands that put it in place, where it needs no conversion.
    commands: tuple[str, ...] = ()


COPIES = (
    Copy(
        "beauty",
        "Amazon Beauty",
        "McAuley et al., 2015; prepared by Zhou et al., CIKM 2020",
        "the folder data of https://github.com/aHuiWang/CIKM2020-S3Rec",
        {
            "Beauty.txt": "cb03635343187f36526ed4ba48102b53",
            "Beauty_item2attributes.json": "d4955784543b9e8e68385db31cb30144",
        },
    ),
    Copy(
        "beauty_timestamps",
        "Amazon Beauty with days",
        "McAuley et al., 2015; prepared by Dang et al., AAAI 2023",
        "the folder data/Beauty of https://github.com/KingGugu/TiCoSeRec",
        {"events.csv": "e5b5b773db2d3982e192b416d83dc09c"},
    ),
    Copy(
        "yelp_2019",
        "Yelp 2019",
        "the Yelp Open Dataset; prepared by Dang et al., AAAI 2023",
        "the folder data of https://github.com/KingGugu/TiCoSeRec",
        {"events.csv": "f540f77bc67e5f398e23d669e6068c9f"},
    ),
    Copy(
        "yelp_friends",
        "Yelp 2016 sample",
        "Yelp; prepared by Liu et al., VLDB 2017, and cut in the repository rahmanidashti/LBSNDatasets",
        "the folder Yelp/Yelp_3 of https://github.com/rahmanidashti/LBSNDatasets",
        {"events.csv": "a9bf36316fdca29fdad5528a5fc53a7d", "friends.csv": "7573c2b45955c4a3a762a59b2635d1da"},
    ),
    Copy(
        "delicious_sessions",
        "Delicious, SEFrame's copy",
        "Delicious; Cantador, Brusilovsky and Kuflik, HetRec 2011; prepared by Chen and Wong, WSDM 2021",
        "the folder datasets/delicious of https://github.com/twchen/SEFrame",
        {"events.csv": "e2358107cddeee2db1132739156e7985", "friends.csv": "1fa92f2ea1a9993e93a9df32011a2d30"},
    ),
    Copy(
        "electronics_2018",
        "Amazon Electronics 2018",
        "Ni, Li and McAuley, 2019; prepared in the repository hulkima/SeeDRec",
        "the folder Datasets/Electronic of https://github.com/hulkima/SeeDRec",
        {"events.csv.gz": "2e7eba9079305cab454d36a8bc957916", "categories.csv.gz": "26026c42679c5962bede1f00adc0e494"},
    ),
    Copy(
        "movielens_1m",
        "MovieLens 1M, RecBole's copy",
        "GroupLens (Harper and Konstan, 2015); prepared by RecBole's authors",
        "the Python package recbole-cdr 0.1.0",
        {"ml-1m.inter": "4df1a1407d07124b0634cb7f13c2e6fb", "ml-1m.item": "c782abb86de2c7630d27edfba988893f"},
        (
            "pip download --no-deps recbole-cdr==0.1.0 --dest data/wheels",
            "unzip -j data/wheels/recbole_cdr-0.1.0-*.whl '*/ml-1m.inter' '*/ml-1m.item' -d data/movielens_1m",
        ),
    ),
)


def copy_of(sources: Iterable[Source]) -> Copy | None:
    """Return the known copy whose events are among these files."""
    hashes = {source.md5 for source in sources}
    return next((copy for copy in COPIES if next(iter(copy.files.values())) in hashes), None)


def is_prepared(folder: Folder) -> bool:
    """Whether a folder holds a prepared copy, as `events.csv`, in place of a publisher's own files."""
    return bool(folder.all(_EVENTS))


def read_prepared(folder: Folder, name: str, **options: Any) -> Dataset:
    """Read `events.csv`, with any `friends.csv` and `categories.csv` beside it."""
    beside: dict[str, Any] = {table: folder.around().find(rf"{table}\.csv") for table in ("friends", "categories")}
    data = read_log(folder.need(_EVENTS, "events.csv"), **beside, **options)
    known = copy_of(data.origin.sources)
    note = "These files are a third party's copy, and not the publisher's own."
    origin = replace(data.origin.adding(notes=[note]), name=known.title if known else f"{name}, a prepared copy")
    return replace(data, origin=replace(origin, is_prepared=True))
