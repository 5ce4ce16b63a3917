"""The file format: a zip archive of one JSON document and plain .npy arrays. No pickle.

A file holds *plain data*: None, numbers, text, labels, arrays and tables, in lists, tuples and
dicts with text keys. The key "holds" says what it is. docs/format.md lists the other keys.
"""

from __future__ import annotations

import dataclasses
import datetime
import io
import json
import os
import uuid
import zipfile
from collections.abc import Callable
from decimal import Decimal
from typing import Any, Self

import numpy as np
import pandas as pd

from .files import atomic_write
from .migrations import MIGRATIONS

FORMAT_VERSION = 2
_DOCUMENT = "cohawkes.json"
# Kinds of label that are saved as their text, each with its parser.
_TEXT_LABELS: dict[str, tuple[type, Any]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
}

Plain = dict[str, Any]


class Record:
    """A dataclass of plain values, saved under its fields' names.

    A new field needs a default, for older files. To rename one, override both methods.
    """

    def to_plain(self: Any) -> Plain:
        """:meta private:"""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @classmethod
    def from_plain(cls, plain: Plain) -> Self:
        """:meta private:"""
        return cls(**plain)


def write(path: str | os.PathLike[str], content: Plain) -> None:
    """Save plain data; an earlier file survives any failure."""
    arrays: list[np.ndarray[Any, Any]] = []
    document = json.dumps({"format": FORMAT_VERSION, "content": _encode(content, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DOCUMENT, document)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> Plain:
    """The plain data of a file of any version so far, in today's format."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                take = _member_reader(archive, os.fstat(file.fileno()).st_size)
                document = json.loads(take(_DOCUMENT))
                version = document["format"]
                if version <= FORMAT_VERSION:
                    content: Plain = dict(_decode(document["content"], take))
                    for older in range(version, FORMAT_VERSION):
                        content = MIGRATIONS[older](content)
                    return content
        except Exception as error:  # zipfile, json and NumPy each fail in many ways
            raise ValueError(f"{path} is damaged or is not a cohawkes file: {error}") from error
    raise ValueError(
        f"{path} has format version {version}, from a newer cohawkes; this one reads up to "
        f"version {FORMAT_VERSION}, so upgrade it"
    )


def _member_reader(archive: zipfile.ZipFile, size: int) -> Callable[[str], bytes]:
    """Gives each member once and uncompressed, so that memory stays in proportion to the file."""
    members = {item.filename: item for item in archive.infolist()}
    if any(item.compress_type != zipfile.ZIP_STORED for item in members.values()):
        raise ValueError("it has compressed members")
    if sum(item.file_size for item in members.values()) > size:
        raise ValueError("its members overlap")

    def take(name: str) -> bytes:
        if name not in members:
            raise ValueError(f"{name} is missing, or is named twice")
        return archive.read(members.pop(name))

    return take


def _encode(value: Any, arrays: list[np.ndarray[Any, Any]]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), arrays)}
    if isinstance(value, dict):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, pd.DataFrame):
        return {"table": _encode([value.to_numpy(), *map(np.asarray, value.axes)], arrays)}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype == object:
            return {"labels": _encode(array.tolist(), arrays)}
        arrays.append(array)
        return {"array": len(arrays) - 1}
    for tag, (kind, _) in _TEXT_LABELS.items():
        if isinstance(value, kind):
            return {tag: str(value)}
    raise TypeError(f"cannot save {value!r}: use numbers, text, dates or tuples of them as labels")


def _decode(value: Any, take: Callable[[str], bytes]) -> Any:
    if isinstance(value, list):
        return [_decode(item, take) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    match tag:
        case "tuple":
            return tuple(_decode(body, take))
        case "dict":
            return {key: _decode(item, take) for key, item in body.items()}
        case "bytes":
            return bytes.fromhex(body)
        case "record":  # format 1
            return {"record": body[0], **_decode(body[1], take)}
        case "table":
            return pd.DataFrame(*_decode(body, take))
        case "labels":
            return np.fromiter(_decode(body, take), object, len(body))
        case "array":  # read whole, so that its checksum is verified
            return np.load(io.BytesIO(take(f"{body}.npy")), allow_pickle=False)
    return _TEXT_LABELS[tag][1](body)
