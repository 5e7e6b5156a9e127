"""Which devices are worth asking once more."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

_DROPPED = re.compile(r"connection (?:reset|closed|was lost)|closed by|broken pipe|protocol banner", re.I)


def dropped(records: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Those whose connection was cut, as a busy sshd does.

    One that was silent has had its whole deadline, and a login that was refused must not be tried until it is locked.
    """
    return [name for name, record in records.items() if _DROPPED.search(record.get("error") or "")]
