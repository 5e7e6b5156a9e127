"""Real Slurm on the booted hosts of a site whose scheduler is Slurm."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from fabricops.lab.handle import FULL, Lab
from fabricops.lab.netlist import manager_hosts
from fabricops.lab.programs import wait_for
from fabricops.lab.roottree import chosen_release
from fabricops.model.hostnames import short_name
from fabricops.model.site import Site

_CONTROLLER = "ctl"
# Timers are short, so that a requeued job or a rebooted node is back in seconds.
_SETTINGS = """\
ClusterName=lab
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
SlurmdLogFile=/var/log/slurm/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=nohold_on_prolog_fail,sched_interval=1,batch_sched_delay=0
AuthInfo=cred_expire=5
ReturnToService=2
MessageTimeout=30
"""


def hosts(site: Site) -> list[str]:
    return [site.rollout.controller or _CONTROLLER] if site.rollout.scheduler == "slurm" else []


def prepare(lab: Lab) -> None:
    """Name a controller where intent has none: Slurm's commands would otherwise run on this machine, and reach
    whatever real cluster it belongs to."""
    rollout = lab.site.rollout
    if rollout.scheduler == "slurm" and not rollout.controller:
        (lab.folder / "intent" / "zz-lab.yml").write_text(f"version: 1\n\nrollout: {{controller: {_CONTROLLER}}}\n")


def start(lab: Lab) -> None:
    if lab.level != FULL or lab.site.rollout.scheduler != "slurm":
        return
    (controller,) = hosts(lab.site)
    others = {*manager_hosts(lab.site), controller}
    booted = [name for name in lab.booted if name in lab.site.nodes]
    nodes = [name for name in booted if name not in others] or booted
    lines = [f"SlurmctldHost={short_name(controller)}", *(f"NodeName={short_name(name)} CPUs=2" for name in nodes)]
    lines.append("PartitionName=batch Nodes=ALL Default=YES MaxTime=INFINITE State=UP")
    cgroups = "disabled" if chosen_release() == "trixie" else "cgroup/v1"  # Slurm 22.05 cannot be told to do without

    def set_up(host: str) -> None:
        lab.write_file(host, "/etc/slurm/slurm.conf", _SETTINGS + "\n".join(lines) + "\n")
        lab.write_file(host, "/etc/slurm/cgroup.conf", f"CgroupPlugin={cgroups}\n")
        units = ["munge", *["slurmctld"] * (host == controller), *["slurmd"] * (host in nodes)]
        lab.must(host, ["systemctl", "enable", "--now", *units])

    def all_idle() -> bool:
        states = lab.run(controller, ["sinfo", "--noheader", "--Node", "--format=%T"]).stdout.split()
        return states == ["idle"] * len(nodes)

    set_up(controller)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(set_up, [host for host in booted if host != controller]))
    wait_for("Slurm's nodes to become idle", all_idle, 300)
