"""Pre-flight over real SSH, beside the other ways to read the same facts. It needs the lab's full level."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from benchmarks.measure import FABRICOPS, Argv, Cost, Row, at_most, cost, seconds, tenfold
from benchmarks.sites import write_site
from fabricops.lab import lifecycle
from fabricops.lab.handle import LIGHT, Lab
from fabricops.system.ssh import ssh_options

HOSTS = int(os.environ.get("FABRICOPS_BENCH_HOSTS", 256))
_FEW = 4
TIMEOUT = ("--timeout", "900")  # the hosts share this machine's cores
_BIN = Path(sys.executable).parent
_SUITE = """
import json, pytest

@pytest.mark.parametrize("command", json.load(open({facts!r})))
def test_fact(host, command):
    assert host.run(command).rc != 255
"""


@contextmanager
def lab_of(scratch: Path, hosts: int, kind: str = "infiniband") -> Iterator[Lab]:
    """Hosts behind real sshd. The gateways are named in intent/gateways.yml."""
    site = write_site(scratch / "site", hosts, kind, switches=False)
    (site / "intent/gateways.yml").write_text(f'version: 1\ngateways: {{"gw[1-2]": "gpu[00001-{hosts:05}]"}}\n')
    lab = lifecycle.up(site, LIGHT, scratch / "lab", ssh=True, owned=True)
    try:
        yield lab
    finally:
        lifecycle.down(lab.folder)


def clush(lab: Lab, hosts: int) -> Argv:
    options = shlex.join([*ssh_options(900), "-T", "-a", "-x", "-F", str(lab.private / "ssh" / "config")])
    return [_BIN / "clush", "-S", "-f", "256", "-o", options, "-w", f"gpu[00001-{hosts:05}]", "true"]


def rows(scratch: Path) -> Iterator[Row]:
    with lab_of(scratch, HOSTS) as lab:
        yield from _rows(scratch, lab)


def _rows(scratch: Path, lab: Lab) -> Iterator[Row]:
    site, ssh_config, tenth = lab.folder, lab.private / "ssh" / "config", HOSTS // 10 + 1

    def preflight(hosts: int) -> Cost:
        return cost([FABRICOPS, "preflight", "--site", site, "--nodes", f"gpu[00001-{hosts:05}]", *TIMEOUT])

    preflight(2)  # caches the inventory
    few, many = preflight(tenth), preflight(HOSTS)
    each = (many.cpu_s - few.cpu_s) / (HOSTS - tenth)
    through = [
        Row(
            "Live pre-flight through two gateways, the controller's CPU for each host",
            seconds(each),
            "2 ms",
            each <= 0.002,
        ),
        tenfold(f"The same, {tenth} to {HOSTS} hosts", many, few),
    ]
    (site / "intent/gateways.yml").unlink()
    shutil.rmtree(site / ".fabricops")
    preflight(2)
    few, ours, bare = preflight(tenth), preflight(HOSTS), cost(clush(lab, HOSTS))
    yield at_most(f"Live pre-flight of {HOSTS} SSH hosts, controller CPU", ours.cpu_s, bare.cpu_s, "`clush true`", 1.15)
    yield tenfold(f"The same, {tenth} to {HOSTS} hosts", ours, few)
    cost([FABRICOPS, "collect", "--site", site, "--nodes", "gpu00001", "--output", scratch / "one.json", *TIMEOUT])
    commands = _commands(json.loads((scratch / "one.json").read_text())["devices"]["gpu00001"])
    for name, per_host in (_playbook(scratch, site, commands), _testinfra(scratch, ssh_config, commands)):
        times = per_host * HOSTS / ours.cpu_s
        measured = f"{seconds(ours.cpu_s / HOSTS)} against {seconds(per_host)}: {times:.0f} times less"
        yield Row(f"The same per host, against {name}", measured, "20 times less", times >= 20)
    yield from through


def _commands(record: dict[str, Any]) -> list[str]:
    """A shell command for each fact that the probe read."""
    tools = {"files": "cat", "links": "readlink -f", "listings": "ls"}
    reads = [f"{tool} {shlex.quote(path)}" for section, tool in tools.items() for path in record[section]]
    return [*reads, *record["commands"]]


def _playbook(scratch: Path, site: Path, commands: list[str]) -> tuple[str, float]:
    """As a careful author would write it: pipelined, and with one task for all the facts of a kind."""
    kinds = defaultdict(list)
    for command in commands:
        kinds[re.sub(r"\S*counters/\S+|\S*/(?=\w+$)|\S*\d\S*", "", command)].append(command)
    tasks = [{"ansible.builtin.shell": "; ".join([*each, "true"])} for each in kinds.values()]
    play = {"hosts": [f"gpu{number:05}" for number in range(1, _FEW + 1)], "gather_facts": False, "tasks": tasks}
    (scratch / "facts.yml").write_text(yaml.safe_dump([play]))
    [inventory] = site.glob("hosts.*")
    argv = [_BIN / "ansible-playbook", "-i", inventory, scratch / "facts.yml"]
    return f"a playbook of {len(tasks)} tasks", cost(argv, env={"ANSIBLE_PIPELINING": "true"}).cpu_s / _FEW


def _testinfra(scratch: Path, ssh_config: Path, commands: list[str]) -> tuple[str, float]:
    (scratch / "facts.json").write_text(json.dumps(commands))
    (scratch / "test_facts.py").write_text(_SUITE.format(facts=str(scratch / "facts.json")))
    argv = [_BIN / "pytest", "-q", "--hosts=ssh://gpu00001", f"--ssh-config={ssh_config}", scratch / "test_facts.py"]
    return f"testinfra with {len(commands)} commands", cost(argv).cpu_s
