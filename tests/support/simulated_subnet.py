"""A light lab whose subnet runs on ibsim, under real OpenSM, and is read by the real tools. No host has to boot."""

import copy
import re
import signal
from contextlib import contextmanager
from unittest import mock

from fabricops.collect import hosts
from fabricops.infiniband.opensm.settings import wanted_options
from fabricops.infiniband.subnet import reads
from fabricops.lab import lifecycle
from fabricops.lab.handle import LIGHT
from fabricops.lab.netlist import netlist
from fabricops.lab.roottree import root_tree
from fabricops.lab.simulator import Simulator
from fabricops.lab.wiring import lay_cables
from fabricops.model.progress import SILENT
from fabricops.model.snapshot import Snapshot
from fabricops.probe.recorder import Recorder
from fabricops.workflows.workspace import Workspace
from tests.support.lab import wait_for

PATIENCE_S = 3600


class _Reader(Recorder):
    def __init__(self, root, simulator, node):
        super().__init__("the reader", PATIENCE_S, str(root), tools=str(root))
        self._simulator, self._node = simulator, node

    def _execute(self, argv, timeout_s):
        return list(self._simulator.run(self._node, [argv[0], *argv[5:]], PATIENCE_S))  # without -C and -P


class SimulatedSubnet:
    """`records` has what each host has told of itself, which it is asked only once."""

    def __init__(self, lab, simulator, places):
        self.lab, self.simulator, self.places = lab, simulator, places
        self.workspace, self.records = Workspace(lab.folder, timeout_s=PATIENCE_S), {}
        self.site = self.workspace.site
        fabric = self.site.fabrics["compute"]
        first = fabric.subnet_manager.managers[0]
        options = {"sweep_interval": 0, "sweep_on_trap": "FALSE"}  # so that it sends and changes nothing unasked
        wanted = wanted_options(self.site, fabric, fabric.subnet_manager, first)
        options |= {name: value for name, value in wanted.items() if name.startswith(("qos", "sm_priority"))}
        self._log = simulator.folder / "master" / "opensm.log"
        self._master = simulator.start_manager(places[f"{first.host}:{first.nic}"][0], options, self._log.parent)
        wait_for("the subnet to come up", self._sweeps, PATIENCE_S)
        simulator.console("Verbose 1")

    def _sweeps(self):
        assert self._master.poll() is None, "OpenSM has ended"
        return re.findall(b"SUBNET UP|Errors during init", self._log.read_bytes()) if self._log.exists() else []

    def sweep(self, *, again=True):
        """A port that has moved takes OpenSM two sweeps, the second of which its timer would start."""
        before = self._sweeps()
        self._master.send_signal(signal.SIGHUP)
        wait_for("OpenSM to sweep", lambda: self._sweeps() != before, 300)
        if self._sweeps()[-1] != b"SUBNET UP":
            assert again, self._log.read_text()[-2000:]
            self.sweep(again=False)

    def port(self, end):
        """A `device:port` in the words of ibsim's console."""
        return '"{}"[{}]'.format(*self.places[end])

    def packets(self):
        """How many ibsim has carried so far, by its own log."""
        self.simulator.console("")
        return (self.simulator.folder / "ibsim.log").read_bytes().count(b" process_packet: ")

    def collect(self, scope, *, walk=True):
        """As a live run does, second rounds included. Without `walk`, the subnet is always discovered."""
        probe_hosts = hosts.probe_hosts

        def probe(site, inventory, readings, *more):
            others = {name: [each for each in own if each[0] != reads.__name__] for name, own in readings.items()}
            new = {name: own for name, own in others.items() if name not in self.records}
            self.records |= probe_hosts(site, inventory, new, *more)
            records = {name: copy.deepcopy(self.records[name]) for name in readings}
            for name, own in readings.items():
                for wanted in dict(own).get(reads.__name__, ()):
                    node = self.places[f"{name}:{wanted['nic']['name']}"][0]
                    reader = _Reader(self.lab.machine(name).root, self.simulator, node)
                    reads.read(reader, [wanted if walk else {**wanted, "part": None}])
                    for section in ("commands", "notes"):
                        records[name][section] |= reader.record[section]
            return records

        with mock.patch.object(hosts, "probe_hosts", probe):
            records = hosts.collect_hosts(self.site, self.workspace.inventory, scope, PATIENCE_S, SILENT)
        return Snapshot(max(record["time"] for record in records.values()), records)


@contextmanager
def simulated_subnet(site, scratch):
    """The site has one fabric, `compute`, whose first manager is started."""
    lab = lifecycle.up(site, LIGHT, scratch / "lab", owned=True)
    try:
        states = {name: lab.state(name) for name in lab.site.nodes}
        topology, places = netlist(lab.site, lay_cables(lab.site)["compute"]["cables"], states)
        (scratch / "topology").write_text(topology)
        with Simulator(root_tree(), scratch / "topology", scratch / "ibsim") as simulator:
            yield SimulatedSubnet(lab, simulator, places)
    finally:
        lifecycle.down(lab.folder)
