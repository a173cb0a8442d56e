"""Telling formats apart, by content where they have a signature."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from auditor.data import binary
from auditor.data.arrays import Archive, array_dataset, held, idx_labels_beside
from auditor.data.columns import Column, Dataset, listing
from auditor.data.files import first_bytes, locate
from auditor.data.selection import Request
from auditor.errors import DataError
from auditor.values import Array

_SUPPORTED = "npy, npz, IDX, CSV, TSV, Parquet, or a folder of images"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".data", ".dat")


def open_dataset(request: Request) -> Dataset:
    source = request.source
    open_file = partial(_open_array, request=request)
    if source.path is None:
        origin = f"the {request.name} data"
        archive = Archive(
            "arrays",
            origin,
            None,
            list(source.arrays),
            lambda name: held(source.arrays[name], f"{origin}, array {name}"),
        )
        return array_dataset(archive, request, open_file)
    path = locate(source.path, request.base)
    kind = _format(path)
    if kind == "npz":
        names, opener = binary.npz_names(path), partial(binary.open_member, path)
        return array_dataset(Archive(kind, str(path), path, names, opener), request, open_file)
    if kind == "idx" and source.labels is None and (sibling := idx_labels_beside(path)):
        request = replace(request, source=source.model_copy(update={"labels": str(sibling)}))
    archive = Archive(kind, str(path), path, ["x"], lambda _: open_file(path))
    return array_dataset(archive, request, open_file)


def _open_array(path: Path, request: Request) -> Column | Array:
    """The one array that a file holds."""
    kind = _format(path)
    if kind == "npy":
        return binary.open_npy(path)
    if kind == "idx":
        return binary.open_idx(path)
    names = binary.npz_names(path)
    if len(names) > 1:
        raise DataError(f"{path} should hold one array, but has {listing(names)}")
    return binary.open_member(path, names[0])


def _format(path: Path) -> str:
    head = first_bytes(path)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    for signature, kind in ((b"\x93NUMPY", "npy"), (b"PAR1", "parquet")):
        if head.startswith(signature):
            return kind
    if head.startswith(b"PK") and suffix not in (".xlsx", ".ods", ".pt", ".pth", *_TEXT_SUFFIXES):
        return "npz"
    if len(head) > 3 and head[:2] == b"\0\0" and head[2] in binary.IDX_TYPES and head[3]:
        return "idx"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")) and suffix not in (".pt", ".pth"):
        raise DataError(f"{path} is a spreadsheet or an archive; save the table as CSV")
    if suffix in _TEXT_SUFFIXES:
        return "csv"
    if head.startswith(b"\x80") or suffix in (".pt", ".pth", ".pkl", ".pickle"):
        raise DataError(f"{path} is a pickle, which could run code; save it with numpy.savez")
    if suffix in (".npy", ".npz", ".parquet"):
        raise DataError(f"{path} is damaged, or is not really a {suffix} file")
    raise DataError(f"{path} is not in a known format; use {_SUPPORTED}")
