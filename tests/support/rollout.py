"""A cluster that is one JSON file, so that a rollout can be killed, resumed and raced in milliseconds.

It stands in for collection, the areas and Slurm's commands. The rollout, its journal and its locks are the real ones.
"""

import json
import os
import signal
import time
from contextlib import contextmanager

from fabricops.deploy.area import Area, DevicesFailed, Readback, Wave, all_areas
from fabricops.deploy.journal import History
from fabricops.deploy.plan_file import Proposal
from fabricops.deploy.runs import Runs
from fabricops.model.change import Change, Impact, Plan
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding, Status, Subject
from fabricops.model.inventory import Connection, Inventory
from fabricops.model.progress import SILENT
from fabricops.model.scope import Scope
from fabricops.model.sections.nodes import Node, NodeType
from fabricops.model.sections.rollout import Rollout
from fabricops.model.site import Site
from fabricops.model.snapshot import Snapshot
from fabricops.schedulers.base import SlurmScheduler
from fabricops.schedulers.slurm import SlurmNode
from fabricops.system.files import write_atomically
from fabricops.system.locks import locked

MANAGERS = ("standby", "master")


class World:
    """Every node runs firmware 1 and has setting `a`; `want` is the intent."""

    def __init__(self, folder, count=6, **rollout):
        self.folder = folder
        self.names = [f"n{number}" for number in range(1, count + 1)]
        self.rollout = Rollout(**{"scheduler": "slurm", "batch": "2", "settle_s": 0, **rollout})
        self.inventory = Inventory(str(folder), (), {name: Connection(name, name) for name in self.names})
        self.history = History(folder / "state")
        node = {"flashed": "1", "running": "1", "setting": "a", "burns": 0, "boots": 0, "job": False, "reason": ""}
        start = {
            "nodes": {name: {**node, "link": True} for name in self.names},
            "managers": dict.fromkeys(MANAGERS, "p1"),
            "want": {"firmware": "1", "setting": "a", "partitions": "p1"},
            "log": [],
            "breaks": {},
        }
        write_atomically(folder / "world.json", json.dumps(start))

    @property
    def state(self):
        return json.loads((self.folder / "world.json").read_bytes())

    @contextmanager
    def edit(self):
        with locked(self.folder / "world.lock"):
            state = self.state
            yield state
            (self.folder / "world.new").write_text(json.dumps(state))
            os.replace(self.folder / "world.new", self.folder / "world.json")

    def want(self, **values):
        with self.edit() as state:
            state["want"].update(values)

    def set(self, names, **values):
        with self.edit() as state:
            for name in names.split():
                state["nodes"][name].update(values)

    def breaks(self, **what):
        with self.edit() as state:
            state["breaks"] = what

    def column(self, key):
        return [node[key] for node in self.state["nodes"].values()]

    def logged(self, action):
        return [names for done, names in self.state["log"] if done == action]

    # What a rollout asks of a cluster.

    def reload(self):
        """`read` always sees the latest intent."""

    def read(self, devices, areas):
        state, changes = self.state, []
        want = state["want"]
        for name in (name for name in self.names if name in devices):
            node, subject = state["nodes"][name], Subject(device=name)
            if node["running"] != want["firmware"]:
                values = node["running"], want["firmware"], Impact.DISRUPTIVE, (name,)
                changes.append(Change("firmware", subject, "version", *values))
            if node["setting"] != want["setting"]:
                changes.append(Change("setting", subject, "value", node["setting"], want["setting"], Impact.NONE))
        for name, has in state["managers"].items():
            if has != want["partitions"]:
                impact = Impact.DISRUPTIVE if want["partitions"] == "fewer" else Impact.NONE
                values = has, want["partitions"], impact, ("n1", "n2")
                changes.append(Change("manager", Subject("ib", name), "partitions", *values))
        kind = NodeType("gpu", {})
        nodes = {name: Node(name, kind) for name in self.names}
        site = Site(str(self.folder), json.dumps(want), {}, {"gpu": kind}, nodes, rollout=self.rollout)
        boots = {name: node.get("boot_id", f"boot{node['boots']}") for name, node in state["nodes"].items()}
        snapshot = Snapshot(time.time(), {name: {"boot_id": boot_id} for name, boot_id in boots.items()})
        plan = Plan(site.digest, snapshot.time, tuple(c for c in changes if not areas or c.area in areas))
        return Readback(Facts(site, Scope(tuple(self.names), (), ()), snapshot), plan)

    def health(self, nodes):
        links = {name: self.state["nodes"][name]["link"] for name in nodes}
        return [
            Finding("link.state", Status.PASS if up else Status.FAIL, Subject("ib", name, "rail0"), observed="DOWN")
            for name, up in links.items()
        ]

    def in_use(self, nodes):
        return {name: "queue pairs are open for python" for name in nodes if self.state["nodes"][name]["job"]}

    def depended_on(self, nodes):
        return {}

    def reboot(self, boot_ids):
        with self.edit() as state:
            if state["breaks"].get("reboot") in boot_ids:
                raise DevicesFailed({state["breaks"]["reboot"]: "it has not come back"})
            for name, before in boot_ids.items():
                node = state["nodes"][name]
                if before == f"boot{node['boots']}":
                    assert not node["job"], f"{name} was rebooted under a job"
                    node.update(boots=node["boots"] + 1, running=node["flashed"])
                    node["link"] &= state["breaks"].get("link") != name

    # What a rollout asks of Slurm.

    def nodes(self):
        return {
            name: SlurmNode(
                name, frozenset(["MIXED" if n["job"] else "IDLE", *["DRAIN"] * bool(n["reason"])]), n["reason"]
            )
            for name, n in self.state["nodes"].items()
        }

    def occupied(self):
        return {name for name, node in self.state["nodes"].items() if node.get("suspended")}

    def holding_jobs(self, fields):
        jobs = {name: node["job"] for name, node in self.state["nodes"].items() if node["job"]}
        return "".join(
            f"{name[1:]}|ada|RUNNING|{'NONE' if ends is True else ends}|{name}\n" for name, ends in jobs.items()
        )

    def expand(self, hostlists):
        return hostlists

    def drain(self, nodes, reason):
        with self.edit() as state:
            for name in nodes:
                state["nodes"][name]["reason"] = reason
                state["nodes"][name]["job"] |= state["breaks"].get("job_lands") == name

    def resume(self, nodes):
        self.drain(nodes, "")

    def runs(self, allow="disruptive", assume_idle=False, scheduler=None, progress=SILENT):
        return Runs(self, scheduler or SlurmScheduler(self), self.history, Impact(allow), assume_idle, progress)

    def apply(self, only=(), **options):
        runs, reading = self.runs(**options), self.read(self.names, only)
        run = runs.apply(runs.permitted(Proposal(reading.plan, reading.facts.scope, tuple(only))), reading.facts)
        runs.free_held()
        return run

    def roll_back(self, **options):
        runs = self.runs(**options)
        return runs.take_back(*runs.to_take_back())


def areas_of(world):  # noqa: C901 - three small classes
    @contextmanager
    def changing(action, batch):
        with world.edit() as state:
            assert not state.get("changing"), "two applies changed devices at once"
            state["changing"] = True
        time.sleep(state["breaks"].get("slow", 0))
        with world.edit() as state:
            state["changing"] = False
            state["log"].append([action, " ".join(batch.devices)])
            yield state

    class Setting(Area):
        name, settle_s = "setting", 0

        def apply(self, batch):
            with changing("set", batch) as state:
                for name in set(batch.devices) - {state["breaks"].get("setting")}:
                    state["nodes"][name]["setting"] = state["want"]["setting"]

        def undo(self, batch):
            with changing("unset", batch) as state:
                for change in batch.changes:
                    state["nodes"][change.subject.device]["setting"] = change.before

    class Firmware(Area):
        name, settle_s = "firmware", 0

        def precheck(self, everything):
            if wrong := world.state["breaks"].get("psid"):
                raise DevicesFailed({wrong: "the image is for another board"})

        def apply(self, batch):
            batch.note("burning", list(batch.devices))
            with changing("burn", batch) as state:
                for node in (state["nodes"][name] for name in batch.devices):
                    assert not node["job"]
                    if node["flashed"] != state["want"]["firmware"]:
                        node.update(flashed=state["want"]["firmware"], burns=node["burns"] + 1)
            batch.reboot(batch.devices)

    class Manager(Area):
        name, per_node, settle_s = "manager", False, 0

        def unit(self, change):
            return change.subject.fabric

        def reverse(self, change):
            back = super().reverse(change)
            return back._replace(impact=Impact.DISRUPTIVE) if change.after == "more" else back

        def waves(self, everything):
            return [
                Wave((name,), tuple(everything.changes_of(name))) for name in MANAGERS if name in everything.devices
            ]

        def apply(self, batch):
            batch.note(batch.devices[0], batch.recall(batch.devices[0]) or batch.changes[0].before)
            with changing("manage", batch) as state:
                state["managers"][batch.devices[0]] = state["want"]["partitions"]

        def confirm(self, batch):
            with world.edit() as state:
                state.setdefault("saved", {})[batch.devices[0]] = state["managers"][batch.devices[0]]

        def undo(self, batch):
            with changing("unmanage", batch) as state:
                state["managers"][batch.devices[0]] = batch.recall(batch.devices[0])

    return {area.name: area() for area in (Setting, Firmware, Manager)}


@contextmanager
def installed(world):
    """The world's areas in place of the product's."""
    all_areas().clear()
    all_areas().update(areas_of(world))
    try:
        yield world
    finally:
        all_areas.cache_clear()


def forked(function):
    """Start a function in a process of its own. It exits with 0 when the function returns something true."""
    pid = os.fork()
    if pid == 0:
        try:
            os._exit(0 if function() else 1)
        finally:
            os._exit(2)
    return pid


def exit_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def kill_at_write(number, after, events=None):
    """Make this process kill itself just before, or just after, that write to a journal."""
    from fabricops.deploy.journal import Journal

    write, seen = Journal.write, []

    def counted(self, event, **values):
        counts = events is None or event in events
        seen.extend([event] * counts)
        if counts and len(seen) == number and not after:
            os.kill(os.getpid(), signal.SIGKILL)
        write(self, event, **values)
        if counts and len(seen) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    Journal.write = counted
