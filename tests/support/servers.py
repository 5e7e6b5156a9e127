"""One of the lab's servers as a folder, without a lab around it: quick enough to build one for each case."""

import json

from fabricops.engine.catalogue import built_in_checks
from fabricops.lab.hardware import Factory
from fabricops.lab.machine.machine import Machine
from tests.support.hosts import read_host, verdicts
from tests.support.sites import site_from, write_tree

NODE = "n1"


def rails(count, **more):
    buses = ("18", "9a", "40", "c0")
    return {f"rail{n}": {"pci": f"0000:{buses[n]}:00.0", "fabric": "compute", "rail": n, **more} for n in range(count)}


class Server:
    """`state` may be edited, and `files` written over the tree, before it is read."""

    def __init__(self, folder, *, fabrics=None, nodes=NODE, nics=None, **node_type):
        intent = {
            "node_types": {"server": {"nics": nics or rails(2), **node_type}},
            "nodes": {nodes: {"type": "server"}},
            "fabrics": fabrics or {"compute": {"kind": "infiniband", "rate_gbps": 400}},
        }
        self.site = site_from(folder, "".join(f"{key}: {json.dumps(value)}\n" for key, value in intent.items()))
        self.machine, self.files = Machine(folder / "machine"), {}
        self.state = Factory(self.site).build(NODE, 0, booted=False)
        for port in self.state["ports"].values():
            rate_gbps = self.site.fabrics[port["fabric"]].rate_gbps
            port["link"].update(state="ACTIVE", physical_state="LinkUp", rate_gbps=rate_gbps, width=4, sm_lid=1)

    def function(self, nic):
        return self.state["pci"][self.state["ports"][nic]["pci"]]

    def read(self, job=None, **options):
        """`job` is the state of the lab's job, which a boot would forget."""
        if not self.machine.root.exists():
            self.machine.create(self.state)
            self.machine.boot()
            self.machine.tools.mkdir()
            with self.machine.edit() as state:
                state.update({"job": job} if job else {})
        write_tree(self.machine.root, self.files)
        return read_host(self.site, NODE, self.machine.root, self.machine.tools, job=job and job["id"], **options)

    def judged(self, checks, record=None, **options):
        """The findings of the checks whose ids start with one of these words."""
        own = [each for each in built_in_checks() if each.id.startswith(tuple(checks.split()))]
        return verdicts(self.site, {NODE: record or self.read()}, checks=own, **options)


def raised(findings):
    return sorted(f"{each.status} {each.check}" for each in findings if each.status not in ("pass", "skipped"))
