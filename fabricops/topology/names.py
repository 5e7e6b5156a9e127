"""What the names of devices and ports say."""

from __future__ import annotations

import re

ETHERNET_PORT = re.compile(r"swp\d+(?:s\d+)?|ethernet\d+(?:/\d+)*|eth?\d+(?:/\d+)+|(?:et|xe)-\d+/\d+/\d+(?::\d)?", re.I)


def legal_name(text: str) -> str:
    """A device's own words for itself, as a name in intent."""
    return re.sub(r"-*[^A-Za-z0-9_.-]+-*", "-", text).strip("-.") or "unnamed"
