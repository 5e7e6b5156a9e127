"""A booted host as the supervisor runs it: a disk that lasts, and new namespaces at every boot."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from fabricops.lab.full import boot, cgroups
from fabricops.lab.full.disk import IN_HOST, carried_packages, provision
from fabricops.lab.full.network import BRIDGE, GATEWAY, PREFIX_LENGTH, address
from fabricops.lab.handle import Lab
from fabricops.lab.machine.machine import FOLDER_IN_HOST
from fabricops.lab.machine.parts import ip
from fabricops.lab.machine.parts.net import MANAGEMENT
from fabricops.lab.machine.state import State, driven_ports
from fabricops.lab.programs import LabError, wait_for
from fabricops.lab.roottree import RootTree
from fabricops.lab.wiring import Link
from fabricops.system.process import run

_NEW_NAMESPACES = ("unshare", "--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "--kill-child")
_BOOT_TIMEOUT_S = 180
_PAUSE_AFTER_CRASH_S = 1.0


class Host:
    """`disks` is a folder in memory, with the root tree at `tree` and the lab's network namespace at `network`."""

    def __init__(self, lab: Lab, tree: RootTree, name: str, disks: Path, on_reboot: Callable[[str], None]) -> None:
        self.name = name
        self._lab = lab
        self._seat = lab.booted.index(name) + 1
        self._machine = lab.machine(name)
        self._disks = disks
        self._on_reboot = on_reboot
        self._boots = 0
        self._may_boot = threading.Event()
        self._starting = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._unplugged: Collection[str] = ()
        self._disk = disks / str(self._seat) / "root"
        for part in ("root", "changes", "work"):
            (self._disk.parent / part).mkdir(parents=True)
        # Relative to the supervisor's working folder, since a comma or colon in a path would end the option.
        layers = f"lowerdir=tree,upperdir={self._seat}/changes,workdir={self._seat}/work"
        boot.mount("overlay", self._disk, "overlay", options=layers)
        provision(lab, tree, name, self._disk)
        threading.Thread(target=self._keep_running, daemon=True).start()

    def follow(self, links: Mapping[str, Link], *, dead: bool, unbootable: bool) -> None:
        """Follow the power switch and the cables."""
        ports = self._machine.read()["ports"]
        ends = {name: links.get(f"{self.name}:{name}") for name in ports}
        unplugged = {name for name, link in ends.items() if not (link and link.up)}
        with self._starting:
            changed, self._unplugged = unplugged != set(self._unplugged), unplugged
            (self._may_boot.clear if dead or unbootable else self._may_boot.set)()
            if dead and self._process:
                self._process.kill()
            elif changed and self._process:
                run(["ip", "-force", "-batch", "-"], stdin=self._carriers(self._machine.read()), timeout_s=60)
        if dead:
            wait_for(f"{self.name} to lose power", lambda: not self._group.exists())

    def wait_until_up(self) -> None:
        """Return when a host that may run answers on its SSH port."""

        def answers() -> bool:
            with contextlib.suppress(OSError), socket.create_connection((address(self._seat), 22), 1):
                return True
            if self._process and self._process.returncode == 1:
                raise LabError(f"{self.name} did not boot: {self._log.read_text(errors='replace')[-400:].strip()}")
            return False

        if self._may_boot.is_set():
            wait_for(f"{self.name} to boot", answers, _BOOT_TIMEOUT_S)

    @property
    def _group(self) -> Path:
        return cgroups.host_group(self._lab.record["id"], self.name)

    @property
    def _log(self) -> Path:
        return self._machine.folder / "console.log"

    def _keep_running(self) -> None:
        """systemd cannot restart the kernel, so it exits at a reboot, and is started again here."""
        while self._may_boot.wait():
            if self._boots:
                self._on_reboot(self.name)
            with self._starting, self._log.open("ab") as log:
                if not self._may_boot.is_set():
                    continue
                command = [*_NEW_NAMESPACES, sys.executable, "-I", "-S", boot.__file__, self._prepare_boot()]
                process = self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            status = process.wait()
            run(["ip", "link", "delete", f"host{self._seat}"], timeout_s=60)
            cgroups.remove(self._group)
            if status > 0:
                threading.Event().wait(_PAUSE_AFTER_CRASH_S)

    def _prepare_boot(self) -> str:
        self._boots += 1
        self._machine.boot()
        self._group.mkdir()
        state, network = self._machine.read(), self._disks / "network"
        plan = {
            "name": self.name,
            "cgroup": self._group,
            "disk": self._disk,
            "emulated": self._machine.root,
            "lab_network": network,
            "own_links": self._own_links(state),
            "far_links": f"link set host{self._seat} master {BRIDGE} up\n{self._carriers(state)}",
            "binds": [
                (self._machine.folder, FOLDER_IN_HOST, False),
                *((source, target, True) for source, target in carried_packages().items()),
                *((source, target, True) for source, target in self._lab.load("binds", {}).items()),
                (self._lab.shared, "/srv/lab", False),
                (self._disks / "seats", f"{IN_HOST}/seats", False),
                (network, f"{IN_HOST}/network", False),
            ],
        }
        return json.dumps(plan, default=os.fspath)

    def _far_ends(self, state: State) -> dict[str, str]:
        """The lab's end of each NIC's veth. Those of the last boot may linger for a moment, so names change."""
        names = [name for name, port in driven_ports(state).items() if port["netdev"]]
        return {name: f"h{self._seat}b{self._boots % 1000}p{list(state['ports']).index(name)}" for name in names}

    def _carriers(self, state: State) -> str:
        far_ends = self._far_ends(state).items()
        return "".join(f"link set {far} {'down' if name in self._unplugged else 'up'}\n" for name, far in far_ends)

    def _own_links(self, state: State) -> str:
        peer = "type veth peer name {} netns ./network"
        lines = [
            "link set lo up",
            f"link add {MANAGEMENT} address 02:00:00:00:00:{self._seat:02x} {peer.format(f'host{self._seat}')}",
            f"address add {address(self._seat)}/{PREFIX_LENGTH} dev {MANAGEMENT}",
            f"link set {MANAGEMENT} up",
            f"route add default via {GATEWAY}",
        ]
        for name, far in self._far_ends(state).items():
            port = state["ports"][name]
            mac = f"address {port['mac']}" if port["link_layer"] == "Ethernet" else ""
            lines.append(f"link add {port['netdev']} {mac} mtu {port['mtu']} {peer.format(far)}")
            lines += [f"address add {text} dev {port['netdev']}" for text in port["addresses"]]
            lines.append(f"link set {port['netdev']} up")
        return "\n".join([*lines, *ip.batch(state)]) + "\n"
