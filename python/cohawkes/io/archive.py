"""The model file: a zip archive of one JSON document and plain .npy arrays. No pickle."""

from __future__ import annotations

import dataclasses
import datetime
import io
import json
import os
import uuid
import zipfile
from decimal import Decimal
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from .files import atomic_write

FORMAT_VERSION = 1
_DOCUMENT = "cohawkes.json"
_RECORDS: dict[str, type] = {}
# Kinds of label that are saved as their text, each with its parser.
_TEXT_LABELS: dict[str, tuple[type, Any]] = {
    "datetime": (datetime.datetime, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.fromisoformat),
    "decimal": (Decimal, Decimal),
    "uuid": (uuid.UUID, uuid.UUID),
}

T = TypeVar("T", bound=type)


def record(cls: T) -> T:
    """Let a dataclass be saved. Its name and its fields' names become part of the format."""
    _RECORDS[cls.__name__] = cls
    return cls


def write(path: str | os.PathLike[str], content: Any) -> None:
    arrays: list[np.ndarray[Any, Any]] = []
    document = json.dumps({"format": FORMAT_VERSION, "content": _encode(content, arrays)})
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DOCUMENT, document)
        for number, array in enumerate(arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(path: str | os.PathLike[str]) -> Any:
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # Compression would let a small file ask for any amount of memory.
                if any(item.compress_type != zipfile.ZIP_STORED for item in archive.infolist()):
                    raise ValueError("it has compressed members")
                document = json.loads(archive.read(_DOCUMENT))
                version = document["format"]
                if version <= FORMAT_VERSION:
                    return _decode(document["content"], archive)
        except Exception as error:  # zipfile, json and NumPy each fail in many ways
            raise ValueError(f"{path} is damaged or is not a cohawkes file: {error}") from error
    raise ValueError(
        f"{path} has format version {version}, from a newer cohawkes; this one reads up to "
        f"version {FORMAT_VERSION}, so upgrade it"
    )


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
    if dataclasses.is_dataclass(value) and _RECORDS.get(type(value).__name__) is type(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"record": [type(value).__name__, _encode(fields, arrays)]}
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


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return [_decode(item, archive) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, body),) = value.items()
    match tag:
        case "tuple":
            return tuple(_decode(body, archive))
        case "dict":
            return {key: _decode(item, archive) for key, item in body.items()}
        case "bytes":
            return bytes.fromhex(body)
        case "record":
            return _RECORDS[body[0]](**_decode(body[1], archive))
        case "table":
            return pd.DataFrame(*_decode(body, archive))
        case "labels":
            return np.fromiter(_decode(body, archive), object, len(body))
        case "array":  # read whole, so that its checksum is verified
            return np.load(io.BytesIO(archive.read(f"{body}.npy")), allow_pickle=False)
    return _TEXT_LABELS[tag][1](body)
