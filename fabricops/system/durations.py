"""Lengths of time as people type them."""

from __future__ import annotations

import re

from fabricops.model.errors import InputError

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def seconds_of(flag: str, text: str) -> float:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip())
    if not found:
        raise InputError(f"{flag} {text}: give a number and one of s, m, h, d and w, as in 30d")
    return float(found[1]) * _UNITS_S[found[2]]
