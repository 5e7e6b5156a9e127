"""A switch's configuration as a file keeps it: saved by hand, by Oxidized or by RANCID."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from fabricops.model.evidence import Unreadable
from fabricops.switches.platform import Platform, parsing, platform_named, platform_names
from fabricops.switches.reading import Configuration

_HOST_NAME = re.compile(r'^(?:hostname|switchname|set system host-name|    host-name) "?([\w.-]+)', re.M)
_SHELL_PROMPT = re.compile(r"^[\w.-]+@[\w.-]+:\S*[$#](?: .*)?$", re.M)


class SavedConfiguration(NamedTuple):
    """`text` has only the lines that a live reading keeps, and so no secret."""

    platform: Platform
    text: str
    host_name: str | None

    def record(self, time: float) -> dict[str, Any]:
        """As a snapshot holds it."""
        return {"time": time, "from_files": True, "commands": {self.platform.dialect.running: [0, self.text, ""]}}


def _unwrapped(text: str) -> str:
    return _SHELL_PROMPT.sub("", text)


def platform_of(text: str) -> Platform | None:
    text = _unwrapped(text)
    return next((each for each in map(platform_named, platform_names()) if each.recognises(text)), None)


def read_configuration(platform: Platform, text: str) -> SavedConfiguration:
    """Raises Unreadable for one that is damaged or cut short."""
    text = _unwrapped(text)
    # EOS closes what it prints with `end`. A file that was written by hand has neither line.
    if re.search(r"^! device: .*EOS", text, re.M) and not re.search(r"^end\s*$", text, re.M):
        raise Unreadable("the configuration is cut short: it lacks its last line, `end`")
    tree = Configuration.of(platform, text).tree
    named = _HOST_NAME.search(text)
    with parsing("the configuration"):
        return SavedConfiguration(platform, platform.unparse(tree), tree.get("hostname") or (named and named[1]))
