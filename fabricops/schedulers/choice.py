"""The scheduler that a site's intent names."""

from __future__ import annotations

from fabricops.model.inventory import Inventory
from fabricops.model.site import Site
from fabricops.schedulers.base import CommandScheduler, Scheduler, SlurmScheduler
from fabricops.schedulers.kubectl import Kubectl
from fabricops.schedulers.kubernetes import KubernetesScheduler
from fabricops.schedulers.slurm import Slurm


def scheduler_of(site: Site, inventory: Inventory) -> Scheduler:
    rollout = site.rollout
    if rollout.scheduler == "slurm":
        return SlurmScheduler(Slurm.of(site, inventory))
    if rollout.kubernetes:
        return KubernetesScheduler(Kubectl.of(site, lambda: inventory), rollout.kubernetes.evict)
    if rollout.drain and rollout.resume:
        return CommandScheduler(rollout.drain, rollout.resume, site.folder)
    return Scheduler()
