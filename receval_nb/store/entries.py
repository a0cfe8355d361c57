"""The store's files. Each entry is one zip file that is whole or absent."""

import json
import warnings
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from receval_nb.common.errors import DataWarning
from receval_nb.io.files import FAULTS, replacing

_ABOUT = "about.json"


class DamagedEntryError(Exception):
    """An entry's file is there, and cannot be read."""


class Stored(NamedTuple):
    about: Mapping[str, Any]
    files: Mapping[str, bytes]


class Entries:
    """A folder of entries, with keys such as "fits/<hash>".

    A worker that cannot see the folder keeps its entries in `unsent`, and returns them with its result.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unsent: dict[str, Stored] = {}

    def get(self, key: str, what: str) -> Stored | None:
        """Return an entry, or None. A damaged entry gives a warning and counts as absent, so that it is made again."""
        try:
            return self.read(key)
        except DamagedEntryError as error:
            warnings.warn(f"The stored {what} is damaged ({error}) and is being redone.", DataWarning, stacklevel=2)
            return None

    def read(self, key: str) -> Stored | None:
        """Return an entry, or None if there is none. Raises `DamagedEntryError`."""
        if not self._path(key).exists():
            return None
        try:
            with zipfile.ZipFile(self._path(key)) as archive:
                files = {name: archive.read(name) for name in archive.namelist()}
            about = json.loads(files.pop(_ABOUT))
            if about.pop("key") != key:
                raise ValueError("it belongs to another")
        except (*FAULTS, zipfile.BadZipFile, EOFError, RuntimeError) as error:
            raise DamagedEntryError(str(error)) from None
        return Stored(about, files)

    def put(self, key: str, stored: Stored, what: str) -> bool:
        """Write an entry, and return whether that worked. A failure only warns, and leaves any earlier entry whole."""
        if not self.folder.is_dir():
            self.unsent[key] = stored
            return True
        try:
            self._path(key).parent.mkdir(exist_ok=True)
            with replacing(self._path(key)) as stream, zipfile.ZipFile(stream, "w") as archive:
                archive.writestr(_ABOUT, json.dumps({**stored.about, "key": key}))
                for name, content in stored.files.items():
                    archive.writestr(name, content)
        except FAULTS as error:
            cause = getattr(error, "strerror", None) or error  # without the file's name, so that the warning shows once
            warnings.warn(f"The {what} could not be cached: {cause}", DataWarning, stacklevel=2)
            return False
        return True

    def keys(self, pattern: str) -> list[str]:
        return sorted(
            path.relative_to(self.folder).with_suffix("").as_posix() for path in self.folder.glob(f"{pattern}.zip")
        )

    def remove(self, pattern: str) -> bool:
        """Remove the entries whose keys match, and return whether that could be done."""
        try:
            for path in self.folder.glob(f"{pattern}.zip"):
                path.unlink(missing_ok=True)
        except OSError:
            return False
        return True

    def _path(self, key: str) -> Path:
        return self.folder / f"{key}.zip"
