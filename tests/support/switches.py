"""Switches for tests: an emulator behind a Session without SSH, and sites of one platform."""

import re

from fabricops.lab.switches.emulator import JobClass, Port, emulator_of
from fabricops.lab.switches.rack import type_in
from fabricops.model.evidence import Output
from fabricops.model.sections.qos import Cnp, Ecn, Qos, Watchdog
from fabricops.model.sections.switch import Switch
from fabricops.switches.changing import SwitchChange
from fabricops.switches.platform import SwitchError, platform_named, platform_names
from fabricops.switches.qos.desired import Desired, differences
from fabricops.switches.qos.editing import QosGoal
from fabricops.switches.recording import state_now

PLATFORMS = platform_names()
PORT_NAMES = {
    "cumulus": "swp{n}",
    "eos": "Ethernet{n}/1",
    "sonic": "Ethernet{n}",
    "nxos": "Ethernet1/{n}",
    "junos": "et-0/0/{n}",
}
ECN = Ecn(153600, 1536000, 55, 90, 100)
QOS = Qos("lossless", 26, 3, 90, Cnp(), ECN, Watchdog(200, 400))


class Notes(dict):
    note = dict.__setitem__

    def recall(self, key, ever=False):
        return self.get(key)


class Direct:
    """A login that keeps what it was sent, and is cut at the line with the number `cut`: before it runs, or after."""

    def __init__(self, bench, cut=None, after=False):
        self.emulator, self.dialect = bench.log_in(), bench.platform.dialect
        self.sent, self.cut, self.after = [], cut, after
        if self.dialect.needs_enable:
            self.emulator.execute("enable")

    def run(self, command, question=None):
        self.sent.append(command.strip())
        is_cut = self.cut is not None and len(self.sent) > self.cut
        said = "" if is_cut and not self.after else self.emulator.execute(command)
        if is_cut:
            self.after = False
            self.emulator.hang_up()
            raise SwitchError("the connection was lost")
        if question and re.search(question[0], said + self.emulator.prompt()):
            said += self.emulator.execute(question[1])
        if self.dialect.refusal is None:
            return Output(self.emulator.status, said, "")
        return Output(int(self.dialect.refuses(command, said)), said, "")


class Bench:
    """One switch in factory state. Its last port has no cable."""

    def __init__(self, platform, qos=QOS, mtu=9000, lengths=(5, 5, 40), number=0):
        self.platform, self.kind = platform_named(platform), emulator_of(platform)
        self.ports = [PORT_NAMES[platform].format(n=n) for n in range(1, len(lengths) + 2)]
        self.state = self.kind.new_state("sw1", self.ports, JobClass(), number)
        self.links = dict.fromkeys(self.ports, Port(True))
        self.notes = Notes()
        self.intend(qos, mtu, lengths)

    def intend(self, qos, mtu=9000, lengths=(5, 5, 40)):
        self.switch = Switch("sw1", "compute", "leaf", tuple(self.ports), self.platform.name, qos=qos)
        pairs = zip(self.ports, lengths, strict=False)
        self.desired = {port: Desired(qos, mtu, length if qos.uses_pfc else None) for port, length in pairs}
        self.state["job"] = [qos.dscp, qos.priority, qos.cnp.dscp, qos.cnp.priority]

    def log_in(self):
        return self.kind(self.state, lambda: self.links)

    def change(self, session=None):
        return SwitchChange(
            session or Direct(self), self.platform, "sw1", QosGoal(self.switch, self.desired), self.notes
        )

    def apply(self, session=None):
        """A new run's whole transaction. Returns the lines that were sent."""
        session = session or Direct(self)
        self.notes = Notes({key: value for key, value in self.notes.items() if key not in ("labels", "undo", "saved")})
        change = self.change(session)
        change.start()
        change.read_back(self.desired)
        change.finish()
        return session.sent

    def type(self, *lines):
        emulator = self.log_in()
        type_in(emulator, lines)
        emulator.hang_up()

    def spoil(self, setting, port=None):
        self.type(*self.log_in().by_hand(setting, port or self.ports[0]))

    def read(self):
        return state_now(Direct(self), self.platform, "sw1")

    def left(self, which="running"):
        return differences(getattr(self.read(), which), self.desired)

    def text(self):
        emulator = self.log_in()
        emulator.tick()
        return emulator.text()

    def let_timers_run_out(self):
        self.state["trouble"]["clock_ahead_s"] = self.state["trouble"].get("clock_ahead_s", 0) + 3600


def only(*platforms):
    """`files` for the example RoCE site, with its five switches on these platforms in turn."""

    def change(text):
        head, tail = text[: text.index("    switches:")], text[text.index("    cabling:") :]
        head = head.replace("max_bytes: 1536000,", "max_bytes: 1536000, min_percent: 55, max_percent: 90,")
        lines = ["    switches:"]
        for index, name in enumerate(("leaf01", "leaf02", "leaf03", "spine01", "spine02")):
            platform = platforms[index % len(platforms)]
            entry = f'role: {name[:-2]}, platform: {platform}, ports: 40, port_name: "{PORT_NAMES[platform]}"'
            lines.append(f"      {name}: {{{entry}}}")
        return head + "\n".join(lines) + "\n\n" + tail

    return {"intent/fabric.yml": change}
