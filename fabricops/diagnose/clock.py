"""When a line of a log was written. A time without a zone is taken as this machine's."""

from __future__ import annotations

import contextlib
import re
from datetime import datetime

_EPOCH = re.compile(r"\[([12][0-9]{9}\.[0-9]+)\]")
_ISO = re.compile(
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]+)?(?:Z|[-+][0-9]{2}:[0-9]{2})?"
)
# PyTorch runs month and day together, and its fraction is not in step with its seconds.
_GLOG = re.compile(r"\b[EWIF]([0-9]{1,2})([0-9]{2}) ([0-9]{2}):([0-9]{2}):([0-9]{2})\.")
_DAY_S = 86400


def time_of(line: str, written: float) -> float | None:
    """`written` is when the log was last written to, which gives the year to a date that has none."""
    head = line[:300]
    with contextlib.suppress(ValueError, OverflowError, OSError):
        if match := _EPOCH.search(head):
            return float(match[1])
        if match := _ISO.search(head):
            return datetime.fromisoformat(match[0]).timestamp()
        if match := _GLOG.search(head):
            month, day, hour, minute, second = map(int, match.groups())
            year = datetime.fromtimestamp(written).year
            moment = datetime(year, month, day, hour, minute, second)
            return (moment if moment.timestamp() < written + _DAY_S else moment.replace(year=year - 1)).timestamp()
    return None
