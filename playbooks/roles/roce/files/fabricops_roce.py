"""Sets the QoS, MTU and ARP settings of this host's RoCE ports. Managed by fabricops; needs only Python 3.9.

Setting a value that a port already has does not disturb it, so this may run at any time.
"""

from __future__ import annotations

import argparse
import contextlib
import glob
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

Settings = dict[str, Any]
PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
RDMA_CM = "/sys/kernel/config/rdma_cm"
DAEMONS = ("ibacm", "opensm", "srp_daemon", "sharp_am", "sharpd")
STORAGE_CLIENTS = ("mmfsd", "wekanode", "daos_agent", "dfuse", "hf3fs_fuse_main")
NO_DCB = ("Operation not supported", "ETS features are not supported")
ETS_WORDS = {"classes": ("--prio_tc", "prio-tc"), "algorithms": ("--tsa", "tc-tsa"), "percentages": ("--tcbw", "tc-bw")}
DCB_KEYS = {"dcbx", "trust", "dscp", "pfc", "ets"}


class Failure(Exception):
    pass


def text_of(path: str) -> str:
    try:
        with open(path) as stream:
            return stream.read().strip()
    except OSError:
        return ""


def run(argv: list[str]) -> str:
    try:
        done = subprocess.run(argv, capture_output=True, text=True, timeout=60, env={"PATH": PATH, "LC_ALL": "C"})
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"{argv[0]} could not be run: {error}") from None
    if done.returncode:
        raise Failure(f"`{' '.join(argv)}` exited with {done.returncode}: {(done.stdout + done.stderr).strip()[-300:]}")
    return done.stdout


def in_order(shown: str) -> list[list[str]]:
    """mlnx_qos lists a priority's DSCPs in the order in which they were last set."""
    return [sorted(re.split("[:,]", line)) if "dscp:" in line else [line] for line in shown.splitlines()]


def commands(tool: str, netdev: str, wanted: Settings) -> Iterator[list[str]]:
    """Each tool's command lines. `mlnx_qos` refuses `--trust` beside `--dscp2prio`."""
    vendor, ets = tool == "mlnx_qos", wanted.get("ets")
    start = ["mlnx_qos", "-i", netdev]

    def dcb(table: str, verb: str, *words: str) -> list[str]:
        return ["dcb", table, verb, "dev", netdev, *words]

    if vendor and "dcbx" in wanted:
        yield [*start, "--dcbx", "os" if wanted["dcbx"] == "host" else "fw"]
    if vendor and "trust" in wanted:
        yield [*start, "--trust", wanted["trust"]]
    if wanted.get("trust") == "pcp":
        yield from [] if vendor else [dcb("app", "flush", "dscp-prio")]
    else:
        for dscp, priority in wanted.get("dscp", {}).items():
            entry = dcb("app", "replace", "dscp-prio", f"{dscp}:{priority}")
            yield [*start, "--dscp2prio", f"set,{dscp},{priority}"] if vendor else entry
    if "pfc" in wanted:
        flags = ",".join(str(int(priority in wanted["pfc"])) for priority in range(8))
        entries = (f"{priority}:on" for priority in wanted["pfc"])
        yield [*start, "--pfc", flags] if vendor else dcb("pfc", "set", "prio-pfc", "all:off", *entries)
    if ets:
        words = []
        for key, (option, table) in ETS_WORDS.items():
            pairs = (f"{index}:{value}" for index, value in enumerate(ets[key]))
            words += [option, ",".join(map(str, ets[key]))] if vendor else [table, *pairs]
        yield [*start, *words] if vendor else dcb("ets", "set", *words)


class Port:
    """`netdev` is empty while the NIC is not there."""

    def __init__(self, wanted: Settings) -> None:
        self.wanted = wanted
        self.number = wanted.get("port", 1)
        self.changed = False
        self.tool = "mlnx_qos" if shutil.which("mlnx_qos", path=PATH) else "dcb"
        self.device = self._find_device()
        own = (
            f"/sys/bus/pci/devices/{wanted['pci']}"
            if "pci" in wanted
            else f"/sys/class/infiniband/{self.device}/device"
        )
        self.pci_folder = os.path.realpath(own)
        self.netdev = self._find_netdev() if self.device else ""

    def _find_device(self) -> str:
        pci, names = self.wanted.get("pci"), self.wanted.get("description", [self.wanted.get("device")])
        bonded = ""
        for folder in sorted(glob.glob("/sys/class/infiniband/*")):
            name, address = os.path.basename(folder), os.path.basename(os.path.realpath(f"{folder}/device"))
            described = "description" in self.wanted and text_of(f"{folder}/node_desc").partition(" ")[2] in names
            if address == pci or name in names or described:
                return name
            if pci and "_bond_" in name and address[:-1] == pci[:-1]:  # a bond's device sits on the first function
                bonded = name
        return bonded

    def _find_netdev(self) -> str:
        """The uplink: a second port and the representors of virtual functions share its PCI function."""
        for folder in sorted(glob.glob(f"{self.pci_folder}/net/*")):
            represents = re.search(r"(vf|sf)[0-9]+$", text_of(f"{folder}/phys_port_name"))
            if text_of(f"{folder}/dev_port") in ("", str(self.number - 1)) and not represents:
                return os.path.basename(folder)
        return text_of(f"/sys/class/infiniband/{self.device}/parent")

    def write(self, path: str, value: int) -> None:
        """A file that this driver does not offer is left out."""
        if os.path.exists(path) and text_of(path) != str(value):
            try:
                with open(path, "w") as stream:
                    stream.write(f"{value}\n")
            except OSError as error:
                raise Failure(f"cannot write {value} to {path}: {error.strerror}") from None
            self.changed = True

    def shown(self) -> str | None:
        """The port's QoS as its tool prints it; None where it has none of its own, as in a virtual machine."""
        tables = [["dcb", table, "show", "dev", self.netdev] for table in ("app", "pfc", "ets")]
        try:
            return "".join(map(run, [["mlnx_qos", "-i", self.netdev]] if self.tool == "mlnx_qos" else tables))
        except Failure as error:
            if any(words in str(error) for words in NO_DCB):
                return None
            raise

    def users(self, resident: list[str]) -> list[str]:
        """The programs that have the NIC open, but for those that always do."""
        folders = glob.glob(f"/sys/class/infiniband/{self.device}/device/infiniband_verbs/*")
        files = {f"/dev/infiniband/{os.path.basename(folder)}" for folder in folders}
        found = {}
        for descriptor in glob.glob("/proc/[0-9]*/fd/*"):
            with contextlib.suppress(OSError):
                if os.readlink(descriptor) in files:
                    pid = descriptor.split("/")[2]
                    found[pid] = text_of(f"/proc/{pid}/comm")
        idle = {name[:15] for name in (*DAEMONS, *STORAGE_CLIENTS, *resident)}
        return [f"{name} (pid {pid})" for pid, name in found.items() if name not in idle]

    def refuse_under_job(self, resident: list[str]) -> None:
        row = re.search(r"^(prio-pfc|\s*enabled)(.*)", ("pfc" in self.wanted and self.shown()) or "", re.MULTILINE)
        enabled = [index for index, word in enumerate(row[2].split() if row else ()) if word.endswith((":on", "1"))]
        mtu = int(text_of(f"/sys/class/net/{self.netdev}/mtu") or 0)
        interrupts = (row and enabled != sorted(self.wanted["pfc"])) or self.wanted.get("mtu", mtu) < mtu
        if interrupts and (users := self.users(resident)):
            raise Failure(f"changing PFC or lowering the MTU would interrupt {', '.join(users[:3])}")

    def set_qos(self) -> None:
        before = self.shown() if DCB_KEYS & self.wanted.keys() else None
        if before is None:
            return
        for argv in commands(self.tool, self.netdev, self.wanted):
            try:
                run(argv)
            except Failure:
                run(argv)  # mlx5 itself drops an entry that `dcb app replace` then fails to remove
        self.changed |= in_order(before) != in_order(self.shown() or "")

    def set_congestion_control(self) -> None:
        ecn = f"/sys/class/net/{self.netdev}/ecn"
        for priority, enabled in self.wanted.get("dcqcn", {}).items():
            for point in ("roce_np", "roce_rp"):
                self.write(f"{ecn}/{point}/enable/{int(priority)}", int(enabled))
        if "cnp_dscp" in self.wanted:
            in_debugfs = f"/sys/kernel/debug/mlx5/{os.path.basename(self.pci_folder)}/cc_params/np_cnp_dscp"
            for path in list(filter(text_of, (f"{ecn}/roce_np/cnp_dscp", in_debugfs)))[:1]:
                self.write(path, self.wanted["cnp_dscp"])

    def set_tos(self) -> None:
        """The folder is removed again, since it would keep rdma_cm from being unloaded. The value stays."""
        if "tos" not in self.wanted:
            return
        if not os.path.isdir(RDMA_CM):
            with contextlib.suppress(Failure):
                run(["modprobe", "rdma_cm"])
        folder = f"{RDMA_CM}/{self.device}"
        path = f"{folder}/ports/{self.number}/default_roce_tos"
        for _ in range(3 if os.path.isdir(RDMA_CM) else 0):  # a reader may remove the folder meanwhile
            with contextlib.suppress(Failure, FileNotFoundError), contextlib.ExitStack() as stack:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder)
                    stack.callback(os.rmdir, folder)
                self.write(path, self.wanted["tos"])
                if text_of(path) == str(self.wanted["tos"]):
                    return
        if os.path.isdir(RDMA_CM):
            raise Failure(f"cannot write {self.wanted['tos']} to {path}")

    def set_interface(self) -> None:
        folder = f"/sys/class/net/{self.netdev}"
        in_bond = os.path.exists(f"{folder}/bonding_slave")
        top = os.path.basename(os.path.realpath(f"{folder}/master")) if in_bond else self.netdev
        for name in (top, self.netdev) if "mtu" in self.wanted else ():
            self.write(f"/sys/class/net/{name}/mtu", self.wanted["mtu"])
        for name in self.wanted.keys() & {"arp_ignore", "arp_announce"}:
            self.write(f"/proc/sys/net/ipv4/conf/{top}/{name}", self.wanted[name])


def load(path: str) -> dict[str, Settings]:
    try:
        with contextlib.nullcontext(sys.stdin) if path == "-" else open(path) as stream:
            document = json.load(stream)
        if document["version"] != 1:
            raise Failure(f"{path} has version {document['version']}, which needs a later fabricops")
        return {name: dict(wanted) for name, wanted in document["nics"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise Failure(f"{path} cannot be used ({error}): run `fabricops apply --only roce`") from None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--settings", default="/etc/fabricops/roce.json", metavar="FILE", help="- is standard input")
    parser.add_argument("--spare-jobs", action="store_true", help="change nothing if that would interrupt a program")
    parser.add_argument("--resident", nargs="*", default=[], metavar="NAME", help="programs that are no jobs")
    options = parser.parse_args()
    try:
        ports = {name: Port(wanted) for name, wanted in load(options.settings).items()}
        for port in ports.values():
            if options.spare_jobs and port.netdev:
                port.refuse_under_job(options.resident)
    except Failure as error:
        print(f"{error}; nothing was changed", file=sys.stderr)
        return 1
    status = 0
    for name, port in ports.items():
        steps = (port.set_qos, port.set_congestion_control, port.set_tos, port.set_interface)
        for step in steps if port.netdev else ():
            try:
                step()
            except (Failure, OSError) as error:  # the other settings and ports are still worth having
                print(f"{name}: {error}", file=sys.stderr)
                status = 1
        print(f"{name}: {'changed' if port.changed else 'unchanged' if port.netdev else 'not there yet'}", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
