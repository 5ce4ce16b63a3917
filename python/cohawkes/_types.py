"""Type aliases shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np

Floats: TypeAlias = np.ndarray[Any, np.dtype[np.floating[Any]]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.signedinteger[Any]]]
Bools: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Labels: TypeAlias = np.ndarray[Any, Any]
# A list, or a NumPy, pandas, Polars or Arrow column.
Column: TypeAlias = Any
# A number, or a datetime where the events hold datetimes.
Time: TypeAlias = Any
# A number in the events' unit, or a timedelta where the events hold datetimes.
Duration: TypeAlias = Any
Seed: TypeAlias = "int | np.random.Generator | None"  # quoted, as numpy.random loads slowly
