"""The port of a NIC's vendor, and recording what some ports do."""

from __future__ import annotations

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


def port_at(at: Location, in_guest: bool = False) -> RocePort:
    return _PORTS.get(vendor_of(at), RocePort)(at, in_guest)


def record_qos(host: Recorder, whole: Mapping[RocePort, bool]) -> None:
    """Run the ports' commands side by side, and once where ports share one."""

    def run(queries: Callable[[RocePort], list[list[str]]], at_once: int) -> None:
        commands: dict[tuple[str, ...], None] = {}
        for port in whole:
            with attempt():
                commands.update(dict.fromkeys(map(tuple, queries(port))))
        host.keep_outputs(commands, at_once)

    for port in whole:
        with attempt():
            port.record_congestion_control(host)
    run(lambda port: port.first_queries(), 8)
    run(lambda port: port.queries(whole[port]), 4)
