"""The one clock of all video: from a file's timestamps to the times that a player shows."""

import math
from bisect import insort
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise
from statistics import median_low
from typing import Generic, NamedTuple, TypeVar

LONGEST_PAUSE = 0.4  # seconds without a frame, or without motion, that interrupt nothing
_GAP = 4  # usual frame lengths; in a slow video a longer wait is still no gap
_REORDERED = 17  # H.264 allows 16 B-frames in a row
Item = TypeVar("Item")


class Timed(NamedTuple, Generic[Item]):
    """A frame lasts until the next one starts, unless the recording has a gap after it."""

    start: float
    end: float
    item: Item


def on_one_clock(
    stamped: Iterable[tuple[float | None, Item]], step: float, origin: float = math.inf
) -> Iterator[Timed[Item]]:
    """Yield the items in their own order, with rising times in seconds from any earlier `origin`.

    Packets come in decoding order, and in AVI so do the frames' stamps, so stamps are sorted.
    Where they start again, as in joined MPEG-TS, the clock runs on. `step` is the frame length
    that the file claims.
    """
    end, length = 0.0, step
    for first, coming, item in _sorted_stamps(_filled(stamped, step)):
        if first:
            # A start that is late by a frame or two is the decoder's delay.
            zero = origin if coming[0] > origin + _GAP * step else coming[0] - end
            origin = math.inf
        waits = [later - earlier for earlier, later in pairwise(coming)]
        usual = median_low([*waits, length])
        is_gap = not waits or waits[0] > max(LONGEST_PAUSE, _GAP * usual)
        length = usual if is_gap else waits[0]
        start = max(end, coming[0] - zero)  # A stamp may come too late to be sorted in.
        end = start + length if is_gap else max(start, coming[1] - zero)
        yield Timed(start, end, item)


def _filled(
    stamped: Iterable[tuple[float | None, Item]], step: float
) -> Iterator[tuple[float, Item]]:
    """A missing or repeated stamp lies a step after the one before it."""
    previous, filled = None, -step
    for stamp, item in stamped:
        filled = filled + step if stamp is None or stamp == previous else stamp
        previous = stamp
        yield filled, item


def _sorted_stamps(
    stamped: Iterable[tuple[float, Item]],
) -> Iterator[tuple[bool, list[float], Item]]:
    """Each item, with whether it starts a recording, and its own stamp and the next few."""
    stamps: list[float] = []
    items: deque[Item] = deque()
    given = -math.inf

    def release(keep: int) -> Iterator[tuple[bool, list[float], Item]]:
        nonlocal given
        while len(items) > keep:
            yield given == -math.inf, list(stamps), items.popleft()
            given = stamps.pop(0)

    for stamp, item in stamped:
        if stamp < given:
            yield from release(0)
            given = -math.inf
        insort(stamps, stamp)
        items.append(item)
        yield from release(_REORDERED)
    yield from release(0)
