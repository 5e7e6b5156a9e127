"""Hosts in namespaces with real systemd, sshd and apt, in factory state, on InfiniBand subnets that ibsim simulates."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from fabricops.lab import netlist, sitecopy, supervision
from fabricops.lab.full import cgroups
from fabricops.lab.full.boot import WITHOUT_KERNEL_POWERS
from fabricops.lab.full.disk import IN_HOST
from fabricops.lab.full.network import MAX_HOSTS
from fabricops.lab.full.prerequisites import missing
from fabricops.lab.handle import Lab
from fabricops.lab.programs import LabError, wait_for
from fabricops.lab.roottree import RootTree, cached_tree, fastest_link_gbps, index_packages
from fabricops.lab.supervision import sync
from fabricops.model.errors import InputError
from fabricops.model.evidence import Output
from fabricops.model.site import Fabric, Site
from fabricops.system import process

__all__ = ["adapt_intent", "booted", "missing", "reboot", "root", "run", "start", "stop", "sync"]

_BOOTED_BY_DEFAULT = 12
_HOST_ENVIRONMENT = ("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root", "LANG=C.UTF-8")


def booted(site: Site, hosts: Sequence[str], wanted: Collection[str] | None) -> list[str]:
    """Managers, services and one reader of each subnet always boot; of the others, those wanted or the first few."""
    needed = {*netlist.manager_hosts(site), site.rollout.controller, *(set(hosts) - site.nodes.keys())}
    others = [host for host in hosts if host not in needed]
    chosen = {*needed, *(others[:_BOOTED_BY_DEFAULT] if wanted is None else wanted)}
    for fabric in site.fabrics.values():
        if fabric.kind == "infiniband" and not (fabric.subnet_manager and fabric.subnet_manager.managers):
            chosen |= {end.device for end in list(site.nics_on(fabric.name))[:1]}
    if len(chosen & set(hosts)) > MAX_HOSTS:
        raise InputError(f"the lab boots at most {MAX_HOSTS} hosts: choose fewer with --boot")
    return [host for host in hosts if host in chosen]


def adapt_intent(site: Site, say: Callable[[str], None]) -> None:
    if sitecopy.lower_infiniband_rates(site, fastest_link_gbps()):
        say(f"The simulator goes up to {fastest_link_gbps()} Gb/s, so the lab's copy of the intent expects no more")
    if sitecopy.manage_declared_managers(site):
        say("The lab's copy of the intent manages the subnet managers, so that `apply` can set them up")


def start(
    lab: Lab,
    say: Callable[[str], None],
    tree: RootTree | None = None,
    supervisor: str = "fabricops.lab.full.supervisor",
) -> dict[str, dict[str, Any]]:
    folders = len(lab.hosts) - len(lab.booted)
    say(f"Booting {len(lab.booted)} hosts" + (f"; the other {folders} are folders" if folders else ""))
    has_packages = (lab.shared / "packages").is_dir()
    if has_packages:
        index_packages(lab.shared / "packages")
    lab.save("tree", str((tree or cached_tree()).folder))
    fabrics = [fabric for fabric in lab.site.fabrics.values() if fabric.kind == "infiniband"]
    lab.save("subnets", {each.name: _plan_subnet(lab, each) for each in fabrics if lab.laid[each.name]["cables"]})
    group = cgroups.lab_group(lab.record["id"])
    group.mkdir()
    in_group = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', str(group)]
    variables = supervision.start(lab, supervisor, lab.booted, in_group)
    sync(lab)
    first_run = f"{IN_HOST}/after-dpkg" + (" && apt-get -qq update" if has_packages else "")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda host: lab.must(host, first_run), lab.booted))
    return variables


def run(lab: Lab, host: str, argv: Sequence[str], timeout_s: float, stdin: str) -> Output:
    enter = ["nsenter", f"--target={_init(lab, host)}", "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup"]
    inside = ["/usr/bin/env", "--ignore-environment", "--chdir=/root", *_HOST_ENVIRONMENT, *WITHOUT_KERNEL_POWERS]
    return process.run([*enter, *inside, *argv], timeout_s=timeout_s, stdin=stdin)


def root(lab: Lab, host: str) -> Path:
    return Path(f"/proc/{_init(lab, host)}/root")


def reboot(lab: Lab, host: str) -> None:
    before = lab.state(host)["boot_id"]
    lab.run(host, ["systemctl", "--no-block", "start", "reboot.target"])
    wait_for(f"{host} to reboot", lambda: lab.state(host)["boot_id"] != before)
    lab.sync()
    lab.run(host, ["systemctl", "is-system-running", "--wait"])


def stop(lab: Lab) -> None:
    group = cgroups.lab_group(lab.record["id"])
    with contextlib.suppress(OSError):
        (group / "cgroup.kill").write_text("1")
    cgroups.remove(group)


def _init(lab: Lab, host: str) -> int:
    pid = cgroups.init_process(cgroups.host_group(lab.record["id"], host))
    if pid is None:
        raise LabError(f"the lab's host {host} is not running")
    return pid


def _plan_subnet(lab: Lab, fabric: Fabric) -> dict[str, Any]:
    """Write the topology. A subnet for which intent names no manager gets one on a switch, as a managed switch has."""
    folder = lab.private / "subnets" / fabric.name
    (folder / "manager").mkdir(parents=True)
    states = {host: lab.state(host) for host in lab.hosts}
    text, places = netlist.netlist(lab.site, lab.laid[fabric.name]["cables"], states)
    (folder / "topology").write_text(text)
    section = fabric.subnet_manager
    if section and section.managers:
        return {"places": places, "own_manager": None}
    if fabric.partitions:
        (folder / "manager" / "partitions.conf").write_text(netlist.partitions(fabric, states))
    options = {"routing_engine": ",".join(section.routing)} if section and section.routing else {}
    node = max(node for node, _ in places.values())
    return {"places": places, "own_manager": {"node": node, "options": options}}
