"""How large each source is, and when it is active."""

from __future__ import annotations

from typing import Protocol

import numpy as np
import pandas as pd

from .._types import Bools, Column, Floats, Ints, Labels
from .clock import Clock
from .labels import RowError, as_column, as_numbers, check_lengths, encode, locate, show


class TimeAxis(Protocol):
    """What exposure needs of the events that it describes."""

    @property
    def clock(self) -> Clock: ...

    def to_core(self, name: str, times: Floats, *, round_up: bool = False) -> Floats: ...


class Exposure:
    """Sizes and gates: a source's baseline is a rate per unit of its size.

    A row holds from its time until that source's next row, and the last one for ever. Before its
    first row a source is inactive. In discrete time a bin takes the values in force at its time.

    Parameters
    ----------
    source : column of labels
        The source that each row describes.
    time : column of numbers or datetimes
        When the row comes into force, in the same form as the events' times.
    size : column of numbers
        The source's size, such as its number of papers; 0 or more.
    active : column of booleans, optional
        By default a source is active while its size is above 0.

    Examples
    --------
    >>> import cohawkes as ch
    >>> ch.Exposure(["ACL", "ACL", "COLING"], [1990, 1991, 1990], [40, 55, 0])
    <Exposure: 3 rows for 2 sources>
    """

    def __init__(
        self, source: Column, time: Column, size: Column, active: Column | None = None
    ) -> None:
        source, time = as_column("source", source), as_column("time", time)
        size, active = (
            as_numbers("size", size),
            None if active is None else as_numbers("active", active),
        )
        check_lengths(source=source, time=time, size=size, active=active)
        if not len(time):
            raise ValueError("the exposure table has no rows")
        self.sources, code = encode("source", source)
        moments = Clock.of("time", time).to_floats("time", time)
        for name, values, valid, rule in (
            ("size", size, (size >= 0) & (size <= 1e50), "sizes must be finite and not negative"),
            (
                "active",
                active,
                active is None or np.isin(active, (0, 1)),
                "it must be true or false",
            ),
        ):
            if not np.all(valid):
                row = int(np.argmin(valid))
                label = show(self.sources[code[row]])
                raise RowError(
                    f"{name} is {np.asarray(values)[row]} in row {row} (source {label}); {rule}",
                    name,
                    row,
                )
        order = np.lexsort((moments, code))
        self._code, self._time, self._size = code[order], time[order], size[order]
        self._active = self._size > 0 if active is None else active[order] > 0
        repeated = (np.diff(self._code) == 0) & (np.diff(moments[order]) == 0)
        clash = np.flatnonzero(repeated & ((np.diff(self._size) != 0) | np.diff(self._active)))
        if len(clash):
            raise RowError(
                f"rows {order[clash[0]]} and {order[clash[0] + 1]} give source "
                f"{show(self.sources[self._code[clash[0]]])} different values at {self._time[clash[0]]}",
                "time",
                order[clash[0] + 1],
            )

    def to_frame(self) -> pd.DataFrame:
        """The rows as a table.

        Returns
        -------
        pandas.DataFrame
            The columns source, time, size and active, sorted.
        """
        columns = {"time": self._time, "size": self._size, "active": self._active}
        return pd.DataFrame({"source": self.sources[self._code], **columns})

    def followed_by(self, later: Exposure) -> Exposure:
        """These rows, with each source that `later` names taken over from its first row there.

        :meta private:
        """
        old, new = self.to_frame(), later.to_frame()
        match = locate(later.sources, self.sources)[self._code]
        takeover = new["time"].array[np.searchsorted(later._code, match)]
        if (known := locate(self.sources, later.sources)[later._code]).min() >= 0:
            new["source"] = self.sources[known]
        earlier = np.asarray(old["time"].array < takeover)
        both = pd.concat([old[(match < 0) | earlier], new], ignore_index=True)
        return Exposure(*(both[name] for name in both.columns))

    def rows(self, events: TimeAxis, sources: Labels) -> tuple[Ints, Floats, Floats, Bools]:
        """(offsets, time, size, active) for these sources, on the time axis of `events.packed`.

        :meta private:
        """
        position = locate(self.sources, sources)
        if (position < 0).any():
            raise ValueError(
                f"exposure lacks source {show(sources[np.argmin(position)])}; give it at least one row"
            )
        begin, stop = (np.searchsorted(self._code, position, side) for side in ("left", "right"))
        offsets = np.concatenate([[0], np.cumsum(stop - begin)])
        chosen = np.repeat(begin - offsets[:-1], stop - begin) + np.arange(offsets[-1])
        times = events.clock.to_floats("exposure time", self._time)[chosen]
        return (
            offsets,
            events.to_core("time", times, round_up=True),
            self._size[chosen],
            self._active[chosen],
        )

    def allows(self, events: TimeAxis, sources: Labels, times: Floats, source: Ints) -> Bools:
        """Whether each of these float times finds its source, a position in `sources`, active.

        :meta private:
        """
        offsets, row_time, _, active = self.rows(events, sources)
        knots = np.unique(row_time)
        row_source = np.repeat(np.arange(len(sources)), np.diff(offsets))
        keys = row_source * (len(knots) + 1) + np.searchsorted(knots, row_time, "right")
        segment = np.searchsorted(knots, events.to_core("time", times), "right")
        row = (
            np.searchsorted(keys, source.astype(np.int64) * (len(knots) + 1) + segment, "right") - 1
        )
        return (row >= offsets[source]) & active[row]

    def __repr__(self) -> str:
        return f"<Exposure: {len(self._code):,} rows for {len(self.sources):,} sources>"
