"""A switch's configuration as a file keeps it: saved by hand, by Oxidized or by RANCID."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple

from fabricops.model.evidence import Unreadable
from fabricops.model.hostnames import HostNames
from fabricops.switches.platform import parsing
from fabricops.switches.qos.adoption import recognised
from fabricops.switches.reading import Configuration

_HOST_NAME = re.compile(r'^(?:hostname|switchname|set system host-name|    host-name) "?([\w.-]+)', re.M)
# In the log of a terminal, around the YAML or JSON of a switch that has a shell.
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SHELL_PROMPT = re.compile(r"^[\w.-]+@[\w.-]+:\S*[$#](?: .*)?$", re.M)
_COMMENTS_BEFORE_JSON = re.compile(r"\A(?:[#!][^\n]*\n|\n)+(?=\{\s*\")")
# Oxidized takes out a Junos SSH key together with its semicolon.
_REMOVED_KEY = re.compile(r"^[ \t]*<secret removed>$", re.M)
# What only the switch itself prints, and the line that it then prints after its ports. Excerpts have neither.
_ENDINGS = {
    "eos": (r"^! device: .*EOS", r"^end\s*$", "its last line, `end`"),
    "nxos": (r"^vdc \S+ id \d", r"^line (?:console|vty)\b", "`line vty`, which follows the ports"),
}


class SavedConfiguration(NamedTuple):
    configuration: Configuration
    host_name: str | None

    def record(self, time: float) -> dict[str, Any]:
        """As a snapshot holds it: only the lines that a live reading keeps, and so no secret."""
        platform = self.configuration.platform
        with parsing("the configuration"):
            text = platform.unparse(self.configuration.tree)
        return {"time": time, "from_files": True, "commands": {platform.dialect.running: [0, text, ""]}}


def unwrapped(text: str) -> str:
    """Without what a terminal or a backup program has added."""
    text = _REMOVED_KEY.sub("", _SHELL_PROMPT.sub("", _COLOUR.sub("", text)))
    return _COMMENTS_BEFORE_JSON.sub("", text)


def host_name_in(text: str) -> str | None:
    found = _HOST_NAME.search(text)
    return found[1] if found else None


def owner_of(switches: HostNames, origin: str, host_name: str | None) -> str | None:
    """The switch of a configuration's host name, or else the one that its file is named after: leaf1_qfx.conf too."""
    words = (host_name, Path(origin).name, Path(origin).stem, Path(origin).stem.rpartition("_")[0])
    return next(filter(None, (switches.find(word) for word in words if word)), None)


def read_configuration(text: str) -> SavedConfiguration | None:
    """None for any other text. Raises Unreadable for a configuration that is damaged or cut short."""
    if "###### THE HOSTNAME ######" in text:
        raise Unreadable("Oxidized saved this Cumulus switch without NVUE's configuration: set `cumulus_use_nvue`")
    configuration = recognised(unwrapped(text))
    if configuration is None:
        return None
    if ending := _ENDINGS.get(configuration.platform.name):
        sign, last, what = ending
        if re.search(sign, text, re.M) and not re.search(last, text, re.M):
            raise Unreadable(f"the configuration is cut short: it lacks {what}")
    return SavedConfiguration(configuration, configuration.tree.get("hostname") or host_name_in(text))
