"""Finding and streaming files in folders and archives. Nothing is extracted to disk."""

import bz2
import gzip
import hashlib
import io
import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

from receval_nb.common.errors import InputError, examples
from receval_nb.io.files import PathLike, located

MAX_LINE_BYTES = 32 << 20
MAX_EXPANSION = 500
EXPANSION_ALLOWED_BYTES = 64 << 20
MAX_NESTING = 2

#: Whatever is read from beside a file of this name is marked as simulated.
MARKER = "SIMULATED.txt"

_CHUNK = 1 << 20
_COMPRESSED = r"(\.gz|\.bz2|\.xz)?"
_ARCHIVE = re.compile(rf".*\.(zip|tgz|tar{_COMPRESSED})", re.IGNORECASE)
_CODECS: dict[bytes, Any] = {rb"\x1f\x8b": gzip.open, rb"BZh\d1AY&SY": bz2.open, rb"\xfd7zXZ": lzma.open}
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class Source:
    """A file that was read. The size and hashes are of its content after decompression."""

    name: str
    bytes: int
    sha256: str
    md5: str


@dataclass
class File:
    """A file on disk, or a member of one reached through the archives named in `inside`."""

    path: Path
    inside: tuple[str, ...] = ()
    _read: Source | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return PurePosixPath(self.inside[-1]).name if self.inside else self.path.name

    @property
    def stem(self) -> str:
        """The name without its format's and its compression's endings."""
        return Path(re.sub(_COMPRESSED + "$", "", self.name, flags=re.IGNORECASE)).stem

    @property
    def source(self) -> Source:
        if self._read is None:
            with self.open(text=False):
                pass
        assert self._read is not None
        return self._read

    def __str__(self) -> str:
        return " > ".join([str(self.path), *self.inside])

    def matches(self, pattern: str) -> bool:
        return bool(re.fullmatch(f"({pattern}){_COMPRESSED}", self.name, re.IGNORECASE))

    @contextmanager
    def open(self, *, text: bool = True) -> Iterator[IO[bytes]]:
        """The decompressed content, hashed as it is read. `text` turns on the limit on line length."""
        with self._descend() as (stream, disk):
            meter = _Meter(_decompressed(stream), self, disk, text=text, hashed=True)
            yield io.BufferedReader(meter, _CHUNK)
            while meter.read(_CHUNK):
                pass
            self._read = Source(self.name, meter.size, *(digest.hexdigest() for digest in meter.digests))

    @contextmanager
    def peek(self) -> Iterator[IO[bytes]]:
        """Like `open`, for a look at the start: the rest is neither read nor hashed."""
        with self._descend() as (stream, disk):
            yield io.BufferedReader(_Meter(_decompressed(stream), self, disk, text=True, hashed=False))

    def read(self, *, text: bool = True) -> bytes:
        with self.open(text=text) as stream:
            shutil.copyfileobj(stream, whole := io.BytesIO(), _CHUNK)
            return whole.getvalue()

    def members(self) -> list["File"]:
        with self._descend() as (stream, disk), self._archive(stream, disk) as archive:
            if isinstance(archive, zipfile.ZipFile):
                names = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            else:
                names = [entry.name for entry in archive if entry.isfile()]
        return [File(self.path, (*self.inside, name)) for name in sorted(names) if _visible(name)]

    @contextmanager
    def _descend(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Open the file inside any archives. Yield its stream, and the stream of the outermost file on disk."""
        try:
            with ExitStack() as stack:
                disk = stack.enter_context(self.path.open("rb"))
                stream: Any = disk
                for name in self.inside:
                    archive: Any = stack.enter_context(self._archive(stream, disk))
                    if isinstance(archive, tarfile.TarFile):
                        stream = archive.extractfile(next(entry for entry in archive if entry.name == name))
                        continue
                    try:
                        stream = archive.open(name)
                    except (RuntimeError, NotImplementedError) as error:
                        raise InputError(f"{self} cannot be opened ({error}). Unpack it first.") from None
                    check_expansion(self, archive.getinfo(name).file_size, self.path.stat().st_size)
                yield stream, disk
        except _DAMAGE as error:
            raise InputError(
                f"{self} cannot be read ({error}). If it is damaged or incomplete, download or copy it again."
            ) from None

    def _archive(self, stream: Any, disk: IO[bytes]) -> zipfile.ZipFile | tarfile.TarFile:
        if stream.peek(2)[:2] == b"PK":
            return zipfile.ZipFile(stream)
        meter = _Meter(_decompressed(stream), self, disk, text=False, hashed=False)
        return tarfile.open(fileobj=io.BufferedReader(meter, _CHUNK), mode="r|")


class Folder:
    """The files at a path: a folder, an archive or a single file. Archives are opened only if needed."""

    def __init__(self, path: PathLike, *, remedy: str = "Check the path.", deep: bool = True) -> None:
        self.path = located(path)
        self.remedy = remedy
        if not self.path.exists():
            start = f" Paths start in {Path.cwd()}." if self.path.is_relative_to(Path.cwd()) else ""
            raise InputError(f"{self.path} does not exist.{start} {remedy}")
        found = sorted(self.path.glob("**/*" if deep else "*")) if self.path.is_dir() else [self.path]
        self._levels = [
            [File(p) for p in found if p.is_file() and (p == self.path or _visible(p.relative_to(self.path)))]
        ]

    @property
    def on_disk(self) -> list[Path]:
        return [file.path for file in self._levels[0]]

    def all(self, pattern: str) -> list[File]:
        """Return the files whose name matches, compressed or not. Archives are searched only if none on disk does."""
        for depth in range(MAX_NESTING + 1):
            if depth == len(self._levels):
                archives = [file for file in self._levels[-1] if _ARCHIVE.fullmatch(file.name)]
                self._levels.append([member for archive in archives for member in archive.members()])
            plain = [file for file in self._levels[depth] if not _ARCHIVE.fullmatch(file.name)]
            if found := [file for file in plain if file.matches(pattern)]:
                return found
        return []

    def has(self, name: str) -> bool:
        """Whether a file of this name is on disk here, or in an archive that has been opened."""
        return any(file.name == name for level in self._levels for file in level)

    def find(self, pattern: str) -> File | None:
        """The one file that fits, if any. Copies with the same content count as one."""
        found = self.all(pattern)
        if len(found) > 1 and len({file.source.sha256 for file in found}) > 1:
            names = (str(file).removeprefix(str(self.path))[1:].lstrip("> ")[-60:] for file in found)
            raise InputError(
                f"{self.path} holds several files that could be meant: {examples(names)}. "
                "Give the path of one, also inside an archive; or a pattern like *.csv, to join them."
            )
        return found[0] if found else None

    def need(self, pattern: str, what: str) -> File:
        if file := self.find(pattern):
            return file
        held = examples(file.name for level in self._levels for file in level) or "nothing"
        raise InputError(f"{what} was not found in {self.path}, which holds {held}. {self.remedy}")

    def around(self) -> "Folder":
        """Return the folder to search for related files: the parent of a single data file, and otherwise this one."""
        single = self.path.is_file() and not _ARCHIVE.fullmatch(self.path.name)
        return Folder(self.path.parent, remedy=self.remedy, deep=False) if single else self


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.fullmatch(name))


def _visible(path: str | Path) -> bool:
    return not any(re.match(r"\.[^.]|__MACOSX$", part) for part in Path(path).parts)


def _decompressed(stream: Any) -> IO[bytes]:
    head = stream.peek(10)[:10]
    return next((codec(stream) for magic, codec in _CODECS.items() if re.match(magic, head)), stream)


def check_expansion(file: File, expanded: int, packed: int) -> None:
    if expanded > max(EXPANSION_ALLOWED_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"{file} expands to more than {MAX_EXPANSION} times its size, which real logs do not. "
            "If you trust it, unpack or load it yourself, and give the result."
        )


def check_zip(file: File, raw: bytes) -> None:
    """Refuse a workbook or an `.npz` that expands too far, before another library unpacks it.

    The sizes that the archive states can be trusted, because no member is read past its stated size.
    """
    check_expansion(file, sum(each.file_size for each in zipfile.ZipFile(io.BytesIO(raw)).infolist()), len(raw))


class _Meter(io.RawIOBase):
    """Passes a stream through, hashing it and enforcing the limits."""

    def __init__(self, stream: IO[bytes], file: File, disk: IO[bytes], *, text: bool, hashed: bool) -> None:
        self._stream, self._file, self._disk, self._text = stream, file, disk, text
        self.digests = [hashlib.sha256(), hashlib.md5(usedforsecurity=False)] if hashed else []
        self.size = self._line = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self._stream.read(min(len(buffer), _CHUNK))
        self.size += len(chunk)
        check_expansion(self._file, self.size, self._disk.tell())
        if self._text:
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
            self._line = self._line + len(chunk) if end < 0 else len(chunk) - end - 1
            if self._line > MAX_LINE_BYTES:
                raise InputError(
                    f"{self._file} has a line longer than {MAX_LINE_BYTES >> 20} MiB. Save it with one record per line."
                )
        for digest in self.digests:
            digest.update(chunk)
        buffer[: len(chunk)] = chunk
        return len(chunk)
