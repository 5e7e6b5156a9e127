"""What the parsers of programs' JSON share."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fabricops.model.evidence import Unreadable


@contextmanager
def entries_of(text: str, what: str) -> Iterator[Any]:
    """A program's JSON. Whatever the block trips over in it is unreadable."""
    try:
        yield json.loads(text)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise Unreadable(f"{text[:60]!r} is not the JSON of `{what}`") from None


def named(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value
