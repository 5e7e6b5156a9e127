"""The full level's supervisor, with a bridge for each Ethernet cable, so that packets cross it."""

from __future__ import annotations

import copy
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from fabricops.lab.full import supervisor
from fabricops.lab.full.host import Host
from fabricops.lab.handle import Lab
from fabricops.lab.machine.parts.net import MANAGEMENT
from fabricops.lab.machine.state import State
from fabricops.lab.machine.tree import Tree
from fabricops.lab.programs import LabError, must, wait_for
from fabricops.lab.roottree import RootTree
from fabricops.lab.routed import switch
from fabricops.lab.wiring import device_of

_GENERATOR = "usr/lib/systemd/system-generators/netplan"
_UNITS = "/etc/systemd/system"
# Without udev, both managers wait for it for ever unless /sys is read-only, which tells them that it will not come.
_WITHOUT_UDEV = "[Service]\nReadOnlyPaths=/sys\n"
_MANAGER = f"""[main]
no-auto-default=*
auth-polkit=root-only
dns=none
hostname-mode=none
[device-lab]
match-device=*,except:interface-name:{MANAGEMENT},except:interface-name:lo
managed=1
[keyfile]
unmanaged-devices=interface-name:{MANAGEMENT},interface-name:lo
"""


def _wires(lab: Lab) -> dict[str, str]:
    """The bridge of each end of an Ethernet cable."""
    cables = (cable for fabric in lab.laid.values() if fabric["kind"] == "roce" for cable in fabric["cables"])
    return {end: f"wire{number}" for number, cable in enumerate(cables) for end in cable[:2]}


class RoutedHost(Host):
    """It has the network manager that intent names. Otherwise hosts take turns, starting with netplan."""

    def __init__(self, lab: Lab, tree: RootTree, name: str, disks: Path, on_reboot: Callable[[str], None]) -> None:
        super().__init__(lab, tree, name, disks, on_reboot)
        self._wires = _wires(lab)
        node, files = lab.site.nodes.get(name), Tree()
        if ((node and node.type.network_manager) or ("networkmanager", "netplan")[self._seat % 2]) == "netplan":
            (self._disk / _GENERATOR).parent.mkdir()
            shutil.copy(tree.root / _GENERATOR, self._disk / _GENERATOR, follow_symlinks=False)
            files.file(f"{_UNITS}/systemd-networkd.service.d/lab.conf", _WITHOUT_UDEV)
        else:
            files.link(
                f"{_UNITS}/multi-user.target.wants/NetworkManager.service", "/lib/systemd/system/NetworkManager.service"
            )
            files.file(f"{_UNITS}/NetworkManager.service.d/lab.conf", _WITHOUT_UDEV)
            files.file("/etc/NetworkManager/conf.d/lab.conf", _MANAGER)
        files.write(self._disk, {})

    def _carriers(self, state: State) -> str:
        wires = ((far, self._wires.get(f"{self.name}:{nic}")) for nic, far in self._far_ends(state).items())
        plugs = (f"link set {far} mtu {switch.MTU} master {wire}\n" for far, wire in wires if wire)
        return "".join(plugs) + super()._carriers(state)

    def _own_links(self, state: State) -> str:
        """The NICs that intent gives an address start without one."""
        state = copy.deepcopy(state)
        for nic in state.get("planned", ()):
            state["ports"][nic]["addresses"] = []
            state["rules"].pop(nic, None)
        return super()._own_links(state)


class RoutedSupervisor(supervisor.Supervisor):
    host_kind = RoutedHost

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        Path("/proc/sys/net/ipv6/conf/default/disable_ipv6").write_text("1")  # of the lab's own network: wires are mute
        self._wires = _wires(lab)
        self._far_ends = {end: f"port{n}" for n, end in enumerate(self._wires) if device_of(end) not in lab.hosts}
        bridges = (f"link add {wire} up type bridge mcast_snooping 0\n" for wire in dict.fromkeys(self._wires.values()))
        must(["ip", "-batch", "-"], stdin="".join(bridges))
        names, started = list(dict.fromkeys(map(device_of, self._far_ends))), {}
        for number, name in enumerate(names):
            ports = {end.partition(":")[2]: far for end, far in self._far_ends.items() if device_of(end) == name}
            started[name] = switch.start(lab.record["id"], name, Path(f"switch{number}"), ports)

        def have_started() -> bool:
            for name in (name for name, each in started.items() if each.poll() is not None):
                raise LabError(f"the switch {name} did not start")
            return all(Path(f"switch{number}/changes/started").exists() for number in range(len(names)))

        wait_for("the switches to start", have_started)

    def sync(self) -> None:
        links = self._lab.links()
        states = ((far, self._wires[end], "up" if links[end].up else "down") for end, far in self._far_ends.items())
        must(
            ["ip", "-batch", "-"],
            stdin="".join(f"link set {far} master {wire} {state}\n" for far, wire, state in states),
        )
        super().sync()


if __name__ == "__main__":
    supervisor.main(*sys.argv[1:], kind=RoutedSupervisor)
