"""Early signs of failing hardware, in `drift` and `preflight --job`. They warn, since the part still works."""

from __future__ import annotations

import re
from collections.abc import Iterator

from fabricops.hosts.diagnostics import reads as read
from fabricops.hosts.diagnostics.optics import LinkReport, parse_link_report
from fabricops.hosts.nics.targets import NicTarget, each_nic, nics_by_node
from fabricops.hosts.releases import never_read
from fabricops.model.check import check
from fabricops.model.evidence import Evidence, Inapplicable, Unreadable
from fabricops.model.facts import Facts, NodeTarget, each_node
from fabricops.model.finding import Outcome, passed, skipped, warned

_LOG_LINE = re.compile(r"\[ *(\d+\.\d+)\](?:\[ *\w+\])? (.*)")
_MODULE_ERROR = re.compile(r"mlx5_core (\S+): .*Port module event\[error\]: module \d+, (.*)")
_XID = re.compile(r"NVRM: Xid \(PCI:([0-9a-fA-F:.]+)\): (\d+),")
# The other Xids are mostly the doing of a program.
_HARDWARE_XIDS = {
    "48": "a double-bit memory error",
    "64": "a memory row could not be remapped",
    "74": "an NVLink error",
    "79": "it fell off the bus",
    "95": "an uncontained memory error",
    "119": "its firmware did not answer",
    "120": "its firmware failed",
}
# Over a shorter time, the errors of the link's training decide the rate.
_SETTLED_MINUTES = 10


def _each_active_port(facts: Facts) -> list[NicTarget]:
    nics = facts.memo(each_nic) if read.is_wanted(facts.scope) else []
    return [target for target in nics if target.active and target.node.type.platform != "vm"]


def _each_node(facts: Facts) -> list[NodeTarget]:
    hosts = facts.memo(each_node) if read.is_wanted(facts.scope) else []
    return [host for host in hosts if facts.memo(nics_by_node)[host.node.name]]


def _require_reading(evidence: Evidence) -> None:
    if never_read(evidence, "commands", " ".join(read.KERNEL_LOG)):
        raise Inapplicable("this is the snapshot of a pre-flight, which does not read it")


def _report(facts: Facts, target: NicTarget) -> LinkReport:
    _require_reading(target.evidence)
    if obstacle := read.obstacle(target.at):
        raise Inapplicable(obstacle)
    for argv in (read.link_command(tool, target.at) for tool in read.LINK_TOOLS):
        if output := target.evidence.maybe_run(argv):
            text = output.stdout if output.stdout.lstrip().startswith("{") else target.evidence.stdout(argv)
            return parse_link_report(text, read.MONITORS)
    raise Inapplicable("neither mlxlink nor mstlink is installed")


def received_light(target: NicTarget) -> float | None:
    """That of the weakest lane, in dBm; None for copper."""
    monitor = target.facts.memo(_report, target).monitors.get(read.RECEIVED_LIGHT)
    return min(monitor.values) if monitor else None


@check("link.optics", over=_each_active_port)
def link_optics(target: NicTarget) -> Outcome:
    """A NIC's transceiver is within its own limits of light, temperature and voltage, on the lanes in use.

    Reads: `mlxlink -m` or `mstlink -m`, where one is installed, in `drift` and `preflight --job`.

    Why: a dirty fibre or a hot module makes errors under load, and then drops the link.

    Next: for low received light, clean the fibre and look at the far module; otherwise cool or replace this one.
    """
    monitors = target.facts.memo(_report, target).monitors
    for name, (values, low, high) in monitors.items():
        if outside := [(lane, value) for lane, value in enumerate(values, start=1) if not low <= value <= high]:
            observed = ", ".join(f"{value:g}" + (f" on lane {lane}" if values[1:] else "") for lane, value in outside)
            fix = "clean the fibre, and look at the far module" if "Rx" in name else "cool or replace the module"
            return warned(f"{name} from {low:g} to {high:g}", observed, fix)
    return passed("within its limits") if monitors else skipped("the cable has no monitors")


@check("link.ber", over=_each_active_port)
def link_ber(target: NicTarget, *, max_ber: float = 1e-12) -> Outcome:
    """After error correction, a link's bit error rate is at most `max_ber`. Errors that FEC corrects are normal.

    Reads: the effective BER of `mlxlink -c` or `mstlink -c`, where one is installed, in `drift` and `preflight --job`.

    Why: it shows a marginal link on the first reading, before there is a baseline for `link.errors`.

    Next: clean or replace the cable; then clear the counters with `mlxlink --pc`, since the rate is an average.
    """
    _, ber, minutes = target.facts.memo(_report, target)
    if ber is None or (minutes is not None and minutes < _SETTLED_MINUTES):
        return skipped("the card has not measured it yet")
    if ber <= max_ber:
        return passed("within the limit")
    fix = f"clean or replace the cable; then clear the counters with `mlxlink -d {target.at.pci} --pc`"
    return warned(f"at most {max_ber:g}", f"{ber:g}", fix)


def parse_log(text: str) -> list[tuple[float, str]]:
    """Each message, with its seconds since the boot."""
    matches = [(line, _LOG_LINE.fullmatch(line)) for line in text.splitlines() if line.strip()]
    for line, match in matches:
        if not match and line.startswith(("mlx5_", "NVRM")):
            raise Inapplicable("the kernel's log has no times")
        if not match:
            raise Unreadable(f"{line[:60]!r} is not a line of the kernel's log")
    return [(float(match[1]), match[2]) for _, match in matches if match]


@check("host.kernel-log", over=_each_node)
def host_kernel_log(host: NodeTarget, *, hours: float = 24) -> Iterator[Outcome]:
    """In the last `hours`, the kernel has logged no error of a declared NIC's module, and no hardware Xid of a GPU.

    Reads: `dmesg`, in `drift` and `preflight --job`.

    Why: a module that overheats shuts its link, and a GPU's error ends a job with what looks like a network timeout.

    Next: look at the cooling of the module; for an Xid, follow NVIDIA's catalogue of them.
    """
    _require_reading(host.evidence)
    log = parse_log(host.evidence.optional_stdout(read.KERNEL_LOG))
    uptime = host.evidence.text("/proc/uptime").partition(" ")[0] if log else "0"
    if not uptime.replace(".", "", 1).isdecimal():
        raise Unreadable(f"{uptime[:60]!r} is not an uptime")
    nics = {target.at.pci: target for target in host.facts.memo(nics_by_node)[host.node.name]} if log else {}
    found: dict[object, Outcome] = {}
    for message in (message for seconds, message in log if float(uptime) - seconds <= hours * 3600):
        if (match := _MODULE_ERROR.search(message)) and match[1] in nics:
            fix = "look at the module and its cooling"
            found[match[1]] = warned("no error of the module", match[2][:80], fix, subject=nics[match[1]].subject)
        elif (match := _XID.search(message)) and match[2] in _HARDWARE_XIDS:
            observed, fix = (
                f"Xid {match[2]}: {_HARDWARE_XIDS[match[2]]}",
                "drain the node, and reset or replace the GPU",
            )
            found[match[1]] = warned("no hardware error", observed, fix, item=match[1])
    yield from found.values() or [passed("no error")]
