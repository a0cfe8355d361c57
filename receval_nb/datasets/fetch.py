"""Downloading a dataset. Each file is moved into place only once it is complete and verified."""

import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import pooch

from receval_nb.common.errors import InputError, require_choice
from receval_nb.datasets.catalog import PUBLISHERS, Download
from receval_nb.io.files import PathLike, file_hash
from receval_nb.io.sources import File, Folder


def fetch(
    name: str, folder: PathLike | None = None, *, mirror: str | None = None, say: Callable[[str], object] = print
) -> Path:
    """Download a dataset into `folder` (`data/<name>` by default). `mirror` is another address that holds its files."""
    require_choice("The dataset", name, list(PUBLISHERS))
    publisher = PUBLISHERS[name]
    target = Path(folder or Path("data", name)).expanduser()
    say(f"Credit: {publisher.credit}.\nTerms of use: {publisher.terms}")
    if publisher.by_hand:
        raise InputError(f"{name} cannot be downloaded by a program. {publisher.by_hand}")
    target.mkdir(parents=True, exist_ok=True)
    for download in publisher.downloads:
        path = target / download.name
        if path.exists():
            say(f"{path} is already here. {_check(path, download, 'Move it away and fetch again.')}")
            continue
        url = f"{mirror.rstrip('/')}/{download.name}" if mirror else download.url
        say(f"Downloading {url}")
        # Readers skip hidden folders, so even a killed download is never taken for data.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=target) as aside:
            partial = Path(aside, download.name)
            try:
                pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60, chunk_size=1 << 20)(
                    url, partial, None
                )
            except (OSError, ValueError) as error:
                raise InputError(
                    f"{url} could not be downloaded ({error}). Try again; or name another address that holds it, with "
                    f"--mirror; or download it in a browser, and save it as {path}."
                ) from None
            verdict = _check(partial, download, "Nothing was kept. Try again, or try another mirror.")
            partial.replace(path)
        say(f"Saved {path} ({path.stat().st_size:,} bytes). {verdict}")
    return target


def _check(path: Path, download: Download, remedy: str) -> str:
    """Verify a file against its published size and hashes, and return a sentence on what could be verified."""
    if download.size and path.stat().st_size != download.size:
        raise InputError(f"{path.name} has {path.stat().st_size:,} bytes, not {download.size:,}. {remedy}")
    if path.suffix == ".zip":
        if not zipfile.is_zipfile(path):
            raise InputError(f"{path.name} is not a whole zip archive. {remedy}")
        for member in File(path).members():
            found = member.source.md5  # reading a member also checks the archive's own checksum of it
            if found != download.members.get(member.name, found):
                raise InputError(f"{member.name} in {path.name} does not have the published md5. {remedy}")
        for name in download.members:
            Folder(path, remedy=remedy).need(name, name)
    if download.md5 and (found := file_hash(path, "md5")) != download.md5:
        mismatch = f"{path.name} has the md5 {found}, not {download.md5}."
        if download.certain:
            raise InputError(f"{mismatch} {remedy}")
        return f"Warning: {mismatch} That value comes from a third party, so the file was kept."
    if download.md5 or download.members:
        return "Its md5 is the expected one."
    return f"No hash is published to check it against; its SHA-256 is {file_hash(path)}."
