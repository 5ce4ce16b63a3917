"""The table in a file, and the columns that were asked for."""

from __future__ import annotations

import lzma
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..data.labels import RowError
from . import parsing
from .delimited import Delimited, plain
from .files import FilePath
from .formats import open_sheets, open_text
from .parsing import FileFormat

# A column's name, or its position from 0.
ColumnKey = str | int


@contextmanager
def open_table(path: FilePath, form: FileFormat, *headers: Any) -> Iterator[Table]:
    """The table whose header holds one of these lists of keys. Errors name its file and line."""
    if os.fspath(path) != "-" and not Path(path).exists():
        raise FileNotFoundError(f"{path} does not exist")
    names = [
        {plain(key) for key in keys if isinstance(key, str) and not key.isdigit()}
        for keys in headers
    ]
    try:
        with ExitStack() as stack:
            yield (table := Table(path, form, names, stack))
    except RowError as error:
        raise table.fault(error) from None
    except UnicodeError:
        raise ValueError(
            f"{path} is not {form.encoding} text; save it as UTF-8 CSV, or set encoding (--encoding)"
        ) from None
    except (FileNotFoundError, PermissionError):
        raise
    except (pa.ArrowException, OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {path}: {error}") from None


def is_parquet(path: FilePath) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq") or Path(path).is_dir()


class Table:
    """Text, a workbook or Parquet. `names` is None if it has no header."""

    def __init__(
        self, path: FilePath, form: FileFormat, names: list[set[str]], stack: ExitStack
    ) -> None:
        self.path, self.form, self.n_dropped = path, form, 0
        self.text: Delimited | None = None
        self._places: dict[str, list[int]] = {}
        self._lines: list[Any] = []
        suffix = Path(path).suffix.lower()
        if is_parquet(path):
            from pyarrow import parquet

            self._parquet = parquet.ParquetDataset(path)
        elif suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            sheets = {
                name: Delimited(text, names, "\t", form.header)
                for name, text in open_sheets(path).items()
            }
            chosen = [name for name, text in sheets.items() if text.is_named] or list(sheets)
            if (
                len(chosen := chosen if form.sheet is None else list({form.sheet} & set(sheets)))
                != 1
            ):
                raise ValueError(
                    f"{path} has the sheets {list(sheets)}; set sheet (--sheet) to one"
                )
            self.text = sheets[chosen[0]]
        else:
            text, first = open_text(path, form.encoding, stack)
            sep, header = (form.sep, form.header) if first else ("\t", True)
            self.text = Delimited(text, names, sep and sep.replace("\\t", "\t"), header, first)
        self.names: list[str] | None = self.text.names if self.text else self._parquet.schema.names
        self.width = self.text.width if self.text else len(self.names or ())
        if not self.width:
            raise ValueError(f"{path} has no rows of data")

    def has(self, name: Any) -> bool:
        return isinstance(name, str) and plain(name) in map(plain, self.names or ())

    def position(self, role: str, key: ColumnKey) -> int:
        names = self.names or []
        matches = [j for j, name in enumerate(names) if name == key]
        matches = matches or [j for j, name in enumerate(names) if plain(name) == plain(str(key))]
        if not isinstance(key, str) or (not matches and key.isdigit()):
            matches = [int(key)] if 0 <= int(key) < self.width else []
        if len(matches) != 1:
            problem = "several columns" if matches else "no column"
            raise ValueError(f"{self.path} has {problem} {key!r} for {role}; {self.describe()}")
        return matches[0]

    def others(self, **keys: Any) -> list[int]:
        """The columns that these roles leave, without the index that pandas saves."""
        used = {j for places in self._locate(keys).values() for j in places}
        names = enumerate(self.names or "?" * self.width)
        return [
            j
            for j, name in names
            if j not in used and not re.fullmatch(r"|Unnamed: 0|__index_level_0__", name)
        ]

    def describe(self) -> str:
        if self.names is None:
            return f"it has no header, so give columns by position, 0 to {self.width - 1}"
        return f"its columns are {', '.join(map(repr, self.names[:30]))}"

    def read(self, optional: str = "", /, **keys: Any) -> dict[str, Any]:
        """Each role's column as times, numbers or labels. Only `optional` may have empty cells."""
        self._places = self._locate(keys)
        cells = self._cells(sorted({j for places in self._places.values() for j in places}))
        incomplete = np.zeros((), bool)
        for role, places in self._places.items():
            missing = np.any([parsing.is_missing(cells[j]) for j in places], axis=0) & (
                role != optional
            )
            if missing.any() and not self.form.drop_missing:
                raise RowError(
                    f"the {role} is empty ({missing.sum():,} rows in all); fill them in, or set "
                    "drop_missing (--drop-missing) to leave those rows out",
                    role,
                    int(np.argmax(missing)),
                )
            incomplete = incomplete | missing
        if incomplete.all():
            raise ValueError(f"every row of {self.path} has an empty cell")
        if incomplete.any():
            self.n_dropped = int(incomplete.sum())
            self._lines = [np.concatenate(self._lines)[~incomplete]]
            cells = {j: column.filter(~incomplete) for j, column in cells.items()}
        columns = {role: parsing.join([cells[j] for j in js]) for role, js in self._places.items()}
        del cells
        for role in columns:
            columns[role] = parsing.parse(
                role, columns[role], self.form, self.text.sep if self.text else None
            )
            pa.default_memory_pool().release_unused()
        return columns

    def fault(self, error: RowError) -> ValueError:
        """An error about a row as one about its place in the file."""
        if error.column not in self._places:
            return ValueError(str(error))
        place = f"{'line' if self.text else 'row'} {np.concatenate(self._lines)[error.row]}"
        columns = [
            repr(self.names[j]) if self.names else str(j) for j in self._places[error.column]
        ]
        problem = str(error).replace(f" in row {error.row}", "", 1)
        return ValueError(f"{self.path}, {place}, column {' and '.join(columns)}: {problem}")

    def _locate(self, keys: dict[str, Any]) -> dict[str, list[int]]:
        return {
            role: [
                self.position(role, one)
                for one in (key if isinstance(key, list | tuple) else [key])
            ]
            for role, key in keys.items()
            if key is not None and key is not False
        }

    def _cells(self, places: list[int]) -> dict[int, Any]:
        if self.text:
            columns, self._lines = self.text.read(places)
        else:
            table = self._parquet.read([self._parquet.schema.names[j] for j in places])
            columns, self._lines = list(map(_decoded, table.columns)), [range(len(table))]
        if not sum(map(len, self._lines)):
            raise ValueError(f"{self.path} has no rows of data")
        return dict(zip(places, columns, strict=True))


def _decoded(column: Any) -> Any:
    """A Parquet column without its dictionary, and trimmed if it is text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if "string" in str(column.type) or "binary" in str(column.type):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return pc.utf8_trim_whitespace(column.cast(pa.string()))
    return column
