"""Sets the QoS, MTU and ARP settings of this host's RoCE ports. Managed by fabricops; needs only Python 3.9.

It changes only what differs, so it may run at any time. The role packs it with the modules in `modules/`, through which
the checks read the same ports.
"""

from __future__ import annotations

import argparse
import contextlib
import glob
import json
import os
import sys
from typing import Any

from fabricops.hosts.driver.queue_pairs import jobs_among
from fabricops.hosts.nics.guests import is_guest
from fabricops.hosts.nics.locate import locate
from fabricops.hosts.vendors.port import ARP, QOS, RDMA_CM, RocePort, Write, configfs_folder
from fabricops.hosts.vendors.ports import port_at, record_qos
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.probe.recorder import Recorder

Settings = dict[str, Any]
KEYS = (*QOS, "dcqcn", "cnp_dscp", "tos", "mtu", *ARP)
TIMEOUT_S = 280


class Failure(Exception):
    pass


class Work:
    """What one port needs: `steps`, in groups that stand or fall alone. `errors` leave some of it undone."""

    def __init__(self, port: RocePort, now: Settings, kept: Settings) -> None:
        self.port, self.wanted = port, {**kept, **now}
        self.errors: list[str] = []
        self.changes = {key: now[key] for key in KEYS if key in now and self._differs(key, now[key])}
        if "dcbx" in self.changes:  # what the firmware has negotiated may not outlast it
            self.changes |= {key: now[key] for key in QOS if key in now}
        if "trust" in self.changes and "dscp" in now:
            self.changes["dscp"] = now["dscp"]
        if now.get("trust") == "pcp":
            self.changes.pop("dscp", None)
        self.steps: list[list[Any]] = []
        self.objection = None
        with self._noting():
            if self.changes.keys() & {*QOS}:
                self.objection = port.objection(self.changes, self.wanted)
                self.steps += [] if self.objection else [list(port.qos_steps(self.changes, self.wanted))]
        with self._noting():
            self.steps += [] if self.objection else [list(port.congestion_steps(self.changes, self.wanted))]
        self.steps += [[step] for step in port.interface_steps(self.changes, self.wanted)]

    @contextlib.contextmanager
    def _noting(self) -> Any:
        """A setting that this port does not have is left out."""
        try:
            yield
        except Inapplicable:
            pass
        except Unreadable as error:
            self.errors += [] if str(error) in self.errors else [str(error)]

    def _differs(self, key: str, value: Any) -> bool:
        with self._noting():
            return not self.port.has(key, value)
        return False

    def interrupts(self) -> bool:
        lowers_mtu = "mtu" in self.changes and self.changes["mtu"] < self.port.mtu
        return lowers_mtu or any(self.port.restarts_link(key, self.wanted) for key in self.changes)


def users(host: Recorder, port: RocePort, resident: list[str]) -> list[str]:
    """The programs that have the NIC open, but for those that always do."""
    names = host.maybe_listing(f"{port.at.folder}/device/infiniband_verbs") or ()
    files, found = {f"/dev/infiniband/{name}" for name in names}, {}
    for descriptor in glob.glob(host.local_path("/proc/[0-9]*/fd/*")):
        with contextlib.suppress(OSError):
            if os.readlink(descriptor) in files:
                pid = descriptor.split("/")[-3]
                found[pid] = host.hint("files", f"/proc/{pid}/comm", lenient=True)
    return jobs_among(found.items(), resident)


def take(host: Recorder, step: Any, tries: int = 3) -> None:
    """mlx5 drops an entry that `dcb app replace` then fails to remove, and a reader may remove a folder in configfs."""
    try:
        if isinstance(step, Write):
            with configfs_folder(host, step.path), open(host.local_path(step.path), "w") as stream:
                stream.write(f"{step.value}\n")
        else:
            host.keep_output(step, 60)
            host.stdout(step)
    except (OSError, Unreadable) as error:
        if tries > 1:
            return take(host, step, tries - 1)
        said = f"cannot write {step.value} to {step.path}: {error.strerror}" if isinstance(error, OSError) else error
        raise Failure(said) from None


def survey(host: Recorder, now: dict[str, Settings], kept: dict[str, Settings]) -> dict[str, Work]:
    """The work for each NIC that is there."""
    places = {name: locate(host, wanted) for name, wanted in now.items()}
    ports = {name: port_at(at, is_guest(host)) for name, at in places.items() if at and at.netdev}
    record_qos(host, {port: True for name, port in ports.items() if now[name].keys() & {*QOS, "dcqcn", "cnp_dscp"}})
    for port in ports.values():
        port.record_tos(host)
    return {name: Work(port, now[name], kept.get(name, {})) for name, port in ports.items()}


def refuse(host: Recorder, work: dict[str, Work], spare_jobs: bool, resident: list[str]) -> None:
    for name, each in work.items():
        if each.objection:
            raise Failure(f"{name}: {each.objection}")
        if spare_jobs and each.interrupts() and (programs := users(host, each.port, resident)):
            raise Failure(
                f"restarting the link of {name} or lowering its MTU would interrupt {', '.join(programs[:3])}"
            )


def carry_out(host: Recorder, work: Work) -> None:
    """After a step that fails, the other groups are still worth having."""
    for group in work.steps:
        try:
            for step in group:
                take(host, step)
        except Failure as error:
            work.errors.append(str(error))


def load(path: str) -> dict[str, Settings]:
    try:
        with contextlib.nullcontext(sys.stdin) if path == "-" else open(path) as stream:
            document = json.load(stream)
        if document["version"] != 1:
            raise Failure(f"{path} has version {document['version']}, which needs a later fabricops")
        return {name: dict(wanted) for name, wanted in document["nics"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failure(f"{path} cannot be used ({error}): run `fabricops apply --only roce`") from None


def main(arguments: list[str] | None = None, host: Recorder | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", default="/etc/fabricops/roce.json", metavar="FILE", help="- is standard input")
    parser.add_argument("--kept", metavar="FILE", help="all the ports' settings, where --settings has only some")
    parser.add_argument("--spare-jobs", action="store_true", help="change nothing if that would interrupt a program")
    parser.add_argument("--resident", nargs="*", default=[], metavar="NAME", help="programs that are no jobs")
    parser.add_argument("--whole", action="store_true", help="change nothing if a card would refuse its part")
    parser.add_argument("--check", action="store_true", help="say what would change, and change nothing")
    options = parser.parse_args(arguments)
    host = host or Recorder(os.uname().nodename, TIMEOUT_S)
    try:
        now, kept = load(options.settings), load(options.kept) if options.kept else {}
        if (
            not options.check
            and any("tos" in each for each in now.values())
            and not os.path.isdir(host.local_path(RDMA_CM))
        ):
            host.keep_output(["modprobe", "rdma_cm"])
        work = survey(host, now, kept)
        if options.whole or options.spare_jobs:
            refuse(host, work, options.spare_jobs, options.resident)
    except (Failure, Unreadable) as error:
        print(f"{error}; nothing was changed", file=sys.stderr)
        return 1
    for name in now:
        if name not in work:
            print(f"{name}: not there yet", flush=True)
            continue
        each = work[name]
        if not options.check:
            carry_out(host, each)
        for error in filter(None, (each.objection, *each.errors)):
            print(f"{name}: {error}", file=sys.stderr)
        print(f"{name}: {'changed' if any(each.steps) else 'unchanged'}", flush=True)
    return int(any(each.objection or each.errors for each in work.values()))


if __name__ == "__main__":
    sys.exit(main())
