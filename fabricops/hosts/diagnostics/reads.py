"""What takes too long for a Prolog: each NIC's optics and bit error rate, and the kernel's log."""

from __future__ import annotations

import json
from functools import partial

from fabricops.hosts.firmware.reads import is_locked_down
from fabricops.hosts.nics.locate import PCI_DEVICES
from fabricops.hosts.reading import by_node_type, lines_with, located, selectors, side_by_side
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fabricops.hosts.nics.locate import Location
    from fabricops.model.scope import Scope
    from fabricops.model.site import Site
    from fabricops.probe.recorder import Recorder

LINK_TOOLS = ("mlxlink", "mstlink")
KERNEL_LOG = ("dmesg", "--kernel")
MODULE_ERROR, GPU_ERROR = "Port module event[error]", "NVRM: Xid"
RECEIVED_LIGHT = "Rx Power Current [dBm]"
MONITORS = ("Temperature [C]", "Voltage [mV]", RECEIVED_LIGHT, "Tx Power Current [dBm]")
_KEPT = {
    "Module Info": (*MONITORS, "Vendor Serial Number"),
    "Operational Info": ("Width",),
    "Physical Counters and BER Info": ("Effective Physical BER", "Time Since Last Clear [Min]"),
}
_LOG_LINES = 50
_TOOL_TIMEOUT_S = 15


def is_wanted(scope: Scope) -> bool:
    """For drift, and for the question why a job is slow."""
    return scope.purpose == "drift" or scope.job is not None


def requests(site: Site, scope: Scope) -> dict[str, Any]:
    return by_node_type(site, scope, lambda kind: selectors(site, scope, kind)) if is_wanted(scope) else {}


def link_command(tool: str, at: Location) -> tuple[str, ...]:
    return (tool, "-d", str(at.pci), "-p", str(at.port), "-m", "-c", "--json")


def obstacle(at: Location) -> str | None:
    """Why the card's link cannot be asked about."""
    link = at.evidence.maybe_link
    if at.pci is None or not (link(f"{PCI_DEVICES}/{at.pci}/driver") or "").endswith("/mlx5_core"):
        return "it is not one of NVIDIA's cards"
    if link(f"{at.folder}/device/physfn"):
        return "a virtual function has no port of its own"
    if is_locked_down(at.evidence):
        return "the kernel is locked down, and keeps tools from the card"
    return None


def read(host: Recorder, nics: list[dict[str, Any]]) -> None:
    wanted = lines_with(MODULE_ERROR, GPU_ERROR)
    host.keep_output(KERNEL_LOG, _TOOL_TIMEOUT_S, lambda text: "\n".join(wanted(text).split("\n")[-_LOG_LINES:]))
    # The tool takes about a second for each card.
    side_by_side(partial(_read_link, host), [at for _, at in located(host, nics)])


def _read_link(host: Recorder, at: Location) -> None:
    with attempt():
        for tool in () if obstacle(at) else LINK_TOOLS:
            host.keep_output(link_command(tool, at), _TOOL_TIMEOUT_S, _abridged)
            if host.maybe_run(link_command(tool, at)):
                return


def _abridged(text: str) -> str:
    """What is not understood is kept whole, for the check to refuse."""
    try:
        report = json.loads(text)
        output = report["result"]["output"]
        kept = {part: {key: output[part][key] for key in keys if key in output[part]} for part, keys in _KEPT.items()}
        return json.dumps({"result": {"output": kept}, "status": report["status"]}, separators=(",", ":"))
    except (ValueError, LookupError, TypeError):
        return text
