"""`rollout`."""

from __future__ import annotations

import shlex

from fabricops.intent.source import Source
from fabricops.model.sections.rollout import KubernetesSettings, NodeCheck, Rollout
from fabricops.model.site import Site

_NODES = ("rollout", "node_check", "nodes")


def build_rollout(source: Source) -> Rollout:
    data = dict(source.data.get("rollout", {}))
    if isinstance(data.get("scheduler"), dict):
        data |= {**data["scheduler"], "scheduler": "commands"}
    if "batch" in data:
        data["batch"] = str(data["batch"])
    data["resident_programs"] = tuple(data.get("resident_programs", ()))
    if "node_check" in data:
        check = dict(data["node_check"])
        check["nodes"] = tuple(source.names(_NODES, check.get("nodes", [])))
        check["max_drained"] = str(check.get("max_drained", NodeCheck.max_drained))
        data["node_check"] = NodeCheck(**check)
    settings = data.pop("kubernetes", {})
    if data.get("scheduler") == "kubernetes":
        data["kubernetes"] = KubernetesSettings(**settings)
    return Rollout(**data)


def rules(site: Site, source: Source) -> None:
    rollout = site.rollout
    for key, command in (("drain", rollout.drain), ("resume", rollout.resume)):
        try:
            fault = None if command is None or shlex.split(command) else "it is empty"
        except ValueError as error:
            fault = str(error).lower()
        if fault:
            source.error(
                ("rollout", "scheduler", key), f"this is no command: {fault}", "write it as a shell would take it"
            )
    if rollout.controller and rollout.scheduler not in ("slurm", "kubernetes"):
        fix = "add `scheduler: slurm` or `scheduler: kubernetes`, or remove this"
        source.error(("rollout", "controller"), "only Slurm and Kubernetes have a controller", fix)
    if "kubernetes" in source.data.get("rollout", {}) and not rollout.kubernetes:
        fix = "add `scheduler: kubernetes`, or remove this"
        source.error(("rollout", "kubernetes"), "the scheduler is not Kubernetes", fix)
    if rollout.node_check:
        source.known(_NODES, "node", rollout.node_check.nodes, {*site.nodes, *site.absent})
        if rollout.scheduler == "slurm" and not rollout.controller:
            fix = "add `controller: HOST` to `rollout`"
            source.error(_NODES[:2], "under Slurm, the checker needs a host for its timer", fix)
