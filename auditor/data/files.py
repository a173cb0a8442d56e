"""Finding and opening data files, with one clear message for each way that goes wrong."""

import gzip
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from auditor.errors import DataError


def find(name: str | Path, *folders: Path) -> Path | None:
    """The file or folder of this name in the first of the folders that has one."""
    with reading(name):
        paths = (folder / Path(name).expanduser() for folder in folders)
        return next((path.absolute() for path in paths if path.exists()), None)


def locate(name: str | Path, *folders: Path) -> Path:
    path = find(name, *folders)
    if path is None:
        raise DataError(f"{folders[0] / name} does not exist")
    return path


@contextmanager
def reading(origin: str | Path) -> Iterator[None]:
    """Turns the failures of reading and decompressing into errors that name the file."""
    try:
        yield
    except (EOFError, zlib.error, zipfile.BadZipFile, gzip.BadGzipFile) as error:
        cause = f" ({error})" if str(error) else ""
        raise DataError(f"{origin} is truncated or damaged{cause}; copy it again") from None
    except OSError as error:
        raise DataError(f"{origin} cannot be read: {error.strerror or error}") from None


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes]:
    """The file's content, unzipped if it is gzipped, whatever its name says."""
    return cast(IO[bytes], gzip.open(path)) if is_gzipped(path) else path.open("rb")


def first_bytes(path: Path) -> bytes:
    """Enough of the content to tell its format. Refuses files that hold no data."""
    with reading(path), open_bytes(path) as stream:
        head = stream.read(512)
    refuse_placeholder(head, str(path))
    return head


def refuse_placeholder(head: bytes, origin: str) -> None:
    if not head:
        raise DataError(f"{origin} is empty")
    if head.startswith(b"version https://git-lfs"):
        raise DataError(f"{origin} is a Git LFS pointer, not the data; run `git lfs pull`")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise DataError(f"{origin} is a web page, not the data; download the raw file")
