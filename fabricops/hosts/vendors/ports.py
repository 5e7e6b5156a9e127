"""The port of a NIC's vendor, and recording what some ports do."""

from __future__ import annotations

from fabricops.hosts.vendors import dcb
from fabricops.hosts.vendors.broadcom import BroadcomPort
from fabricops.hosts.vendors.nvidia import NvidiaPort
from fabricops.hosts.vendors.pollara import PollaraPort
from fabricops.hosts.vendors.port import RocePort
from fabricops.hosts.vendors.table import BROADCOM, NVIDIA, POLLARA, vendor_of
from fabricops.probe.recorder import attempt

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from fabricops.hosts.nics.locate import Location
    from fabricops.probe.recorder import Recorder

_PORTS = {NVIDIA: NvidiaPort, BROADCOM: BroadcomPort, POLLARA: PollaraPort}
_BATCH_TIMEOUT_S = 2


def port_at(at: Location, in_guest: bool = False) -> RocePort:
    return _PORTS.get(vendor_of(at), RocePort)(at, in_guest)


def _ask_dcb_once(host: Recorder, commands: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """One process in place of three for each port. After any trouble, each command has to tell its own."""
    patience_s = min(_BATCH_TIMEOUT_S, host.seconds_left / 3)
    text = host.answer_to(dcb.BATCH, dcb.batch_input(commands), patience_s) if len(commands) > 1 else None
    answers = dcb.split_batch(commands, text) if text else None
    for argv, answer in zip(commands, answers or ()):
        host.record["commands"][" ".join(argv)] = [0, answer, ""]
    return commands if answers else []


def record_qos(host: Recorder, whole: Mapping[RocePort, bool]) -> None:
    """Run the ports' commands side by side, and once where ports share one."""

    def run(queries: Callable[[RocePort], list[list[str]]], at_once: int) -> None:
        commands: dict[tuple[str, ...], None] = {}
        for port in whole:
            with attempt():
                commands.update(dict.fromkeys(map(tuple, queries(port))))
        answered = _ask_dcb_once(host, dcb.for_one_batch(commands))
        host.keep_outputs([argv for argv in commands if argv not in answered], at_once)

    for port in whole:
        with attempt():
            port.record_congestion_control(host)
    run(lambda port: port.first_queries(), 8)
    run(lambda port: port.queries(whole[port]), 4)
