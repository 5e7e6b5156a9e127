"""Which of mstflint and NVIDIA's MFT to use. They are one source under two names, and share their version numbers.

The firmware role runs this module on hosts too, so it imports the standard library alone.
"""

from __future__ import annotations

import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

MFT_NAMES = {"mstflint": "flint", "mstconfig": "mlxconfig", "mstfwreset": "mlxfwreset"}
# ConnectX-8's firmware, which is numbered from 40, has the format FS5.
_FIRST_FS5_FIRMWARE, _FIRST_FS5_TOOLS = 40, [4, 24]


def version_in(text: str) -> list[int]:
    """The version in the answer to `--version`; empty if it has none."""
    found = re.search(r"(?:mstflint|mft) ([0-9]{1,4})\.([0-9]{1,4})", text)
    return [int(part) for part in found.groups()] if found else []


def newest_first(name: str, versions: Mapping[str, Sequence[int]]) -> list[str]:
    """One of mstflint's programs and its twin. `versions` has those of `mstflint` and `flint`, where installed."""
    mft_is_newer = list(versions.get("flint", ())) > list(versions.get("mstflint", ()))
    return [MFT_NAMES[name], name] if mft_is_newer else [name, MFT_NAMES[name]]


def too_old(firmware: str, versions: Mapping[str, Sequence[int]]) -> str | None:
    """Why the installed tools cannot burn this version of firmware."""
    best, family = max(map(list, versions.values()), default=[]), firmware.partition(".")[0]
    if best and family.isdigit() and int(family) >= _FIRST_FS5_FIRMWARE and best < _FIRST_FS5_TOOLS:
        have, need = (".".join(map(str, each)) for each in (best, _FIRST_FS5_TOOLS))
        return f"the firmware tools are {have}, and this card's images need {need} or later: install NVIDIA's MFT"
    return None
