"""The first process of a full lab's namespaces: FOLDER, its socket's descriptor, and one for each booted host.

Every process, mount and network device of the lab exists inside those namespaces, so all end when this one does.
A connection to its socket asks it to follow the lab's state; it answers with an empty line, or with what went wrong.
"""

from __future__ import annotations

import contextlib
import os
import socket
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fabricops.lab.full import boot, network
from fabricops.lab.full.host import Host
from fabricops.lab.full.subnet import Subnet
from fabricops.lab.handle import Lab
from fabricops.lab.levels.light import cable_state
from fabricops.lab.roottree import RootTree
from fabricops.lab.wiring import device_of, links
from fabricops.model.errors import FabricopsError

_SHORTEST_PAUSE_S = 0.15
_PAUSE_PER_WORK = 20
_NOISE = 20


class Supervisor:
    host_kind = Host

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._lock = threading.Lock()
        self._links = lab.links()
        self._disabled: set[str] = set()
        self._counters: dict[str, dict[str, int]] = {}
        self._noisy: Collection[str] = ()
        self._noise = Counter[str]()
        self._shown: dict[str, dict[str, Any]] = {}
        tree, disks = RootTree(Path(lab.load("tree"))), lab.private / "disks"
        disks.mkdir()
        boot.mount("tmpfs", disks, "tmpfs", options="mode=755")
        os.chdir(disks)
        os.mkdir("seats")
        boot.bind(tree.root, "tree", read_only=True)
        boot.bind("/proc/self/ns/net", "network")
        network.create_bridge()
        self._subnets = [Subnet(lab, tree, fabric) for fabric in lab.load("subnets")]
        self._hosts = [self.host_kind(lab, tree, name, disks, self._bounce) for name in lab.booted]

    def sync(self) -> None:
        damage = self._lab.load("damage")
        states = {name: self._lab.state(name) for name in self._lab.hosts}
        ports = {f"{name}:{nic}": port for name, state in states.items() for nic, port in state["ports"].items()}
        counters = damage["counters"] | {end: port["counters"] for end, port in ports.items()}
        with self._lock:
            self._counters, self._noisy = counters, damage.get("noisy", ())
            self._follow_cables()
            for subnet in self._subnets:
                subnet.set_guids({end: port["guid"] for end, port in ports.items()})
            self._count()
        self.show_ports()
        for host in self._hosts:
            host.follow(self._links, dead=host.name in damage["dead"], unbootable=host.name in damage["unbootable"])
        for host in self._hosts:
            host.wait_until_up()
        for subnet in self._subnets:
            subnet.settle()
        self.show_ports()

    def _follow_cables(self) -> None:
        damage = self._lab.load("damage")
        self._links = links(self._lab.laid, damage | {"unplugged": {*damage["unplugged"], *self._disabled}})
        for subnet in self._subnets:
            subnet.follow(self._links)
            subnet.show_disabled(self._disabled)

    def _count(self) -> None:
        """A noisy port counts more errors at each call, for as long as it has a link."""
        self._noise.update({end: _NOISE for end in self._noisy if self._links[end].up})
        counters = dict(self._counters)
        for end, errors in self._noise.items():
            counted = counters.get(end, {})
            counters[end] = counted | {"symbol_error": min(counted.get("symbol_error", 0) + errors, 0xFFFF)}
        for subnet in self._subnets:
            subnet.set_counters(counters)

    def _follow_ports(self) -> None:
        """Do what `ibportstate` on a host has asked of a port. It waits until its request is gone."""
        for request in Path("seats").glob("port-*"):
            with self._lock:
                for subnet in self._subnets:
                    states = subnet.disabled_at(request.name.split("-")[1])
                    self._disabled = {end for end in (*self._disabled, *states) if states.get(end, True)}
                self._follow_cables()
            for subnet in self._subnets:
                subnet.settle()
            self.show_ports()
            request.unlink()
        with self._lock:
            if self._noisy:
                self._count()

    def show_ports(self) -> None:
        """Bring each host's sysfs in step with its cables and with the simulator."""
        with self._lock:
            hosts = set(self._lab.hosts)
            now = {end: cable_state(self._links, end) for end in self._links if device_of(end) in hosts}
            for subnet in self._subnets:
                subnet.simulator.free_dead_clients()
                for end, seen in subnet.nic_states().items():
                    now[end] |= seen
            changed: dict[str, dict[str, Any]] = defaultdict(dict)
            for end, link in now.items():
                if link != self._shown.get(end):
                    changed[device_of(end)][end.rpartition(":")[2]] = link
            for host, ports in changed.items():
                with self._lab.machine(host).edit() as state:
                    for name, link in ports.items():
                        state["ports"][name]["link"].update(link)
            self._shown = now

    def keep_showing_ports(self) -> None:
        while self._subnets:
            began = time.thread_time()
            try:
                self._follow_ports()
                self.show_ports()
            except (FabricopsError, OSError) as error:
                print(f"cannot follow the simulator: {error}", flush=True)
                time.sleep(1)
            time.sleep(max(_SHORTEST_PAUSE_S, (time.thread_time() - began) * _PAUSE_PER_WORK))

    def _bounce(self, host: str) -> None:
        with self._lock:
            for subnet in self._subnets:
                subnet.bounce(host)
        self.show_ports()


def main(folder: str, control_descriptor: str, *ssh_descriptors: str, kind: type[Supervisor] = Supervisor) -> None:
    if os.getpid() != 1:
        sys.exit("the lab's supervisor runs only as the first process of new namespaces")
    os.umask(0o022)
    control, *listeners = (socket.socket(fileno=int(number)) for number in (control_descriptor, *ssh_descriptors))
    try:
        supervisor = kind(Lab(Path(folder)))
    except (FabricopsError, OSError) as error:
        sys.exit(str(error))
    for seat, listener in enumerate(listeners, start=1):
        threading.Thread(target=network.forward, args=(listener, seat), daemon=True).start()
    threading.Thread(target=supervisor.keep_showing_ports, daemon=True).start()
    while True:
        client, _ = control.accept()
        try:
            supervisor.sync()
            answer = ""
        except (FabricopsError, OSError) as error:
            answer = str(error)
        with client, contextlib.suppress(OSError):
            client.sendall(f"{answer}\n".encode())


if __name__ == "__main__":
    main(*sys.argv[1:])
