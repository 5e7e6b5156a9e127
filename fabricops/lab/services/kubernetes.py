"""Real Kubernetes on the booted hosts of a site whose scheduler it is: a control plane, and a kubelet on each node."""

from __future__ import annotations

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

from fabricops.lab.cluster import files, programs
from fabricops.lab.full.network import address
from fabricops.lab.handle import FULL, Lab
from fabricops.lab.netlist import manager_hosts
from fabricops.lab.programs import wait_for
from fabricops.model.site import Site

_CONTROLLER = "ctl"
_PATIENCE_S = 600
# What device plugins would announce.
_DEVICES = json.dumps({"status": {"capacity": {"nvidia.com/gpu": "8", "rdma/hca": "8"}}})


def hosts(site: Site) -> list[str]:
    return [site.rollout.controller or _CONTROLLER] if site.rollout.kubernetes else []


def prepare(lab: Lab) -> None:
    """Name a controller where intent has none: kubectl would otherwise run on this machine, and reach whatever real
    cluster its kubeconfig names."""
    rollout = lab.site.rollout
    if rollout.kubernetes and not rollout.controller:
        (lab.folder / "intent" / "zz-lab.yml").write_text(f"version: 1\n\nrollout: {{controller: {_CONTROLLER}}}\n")
    if rollout.kubernetes and lab.level == FULL:
        programs.provide(lab)


def start(lab: Lab) -> None:
    settings = lab.site.rollout.kubernetes
    if lab.level != FULL or settings is None:
        return
    (controller,) = hosts(lab.site)
    booted = [name for name in lab.booted if name in lab.site.nodes]
    nodes = [name for name in booted if name not in {*manager_hosts(lab.site), controller}] or booted
    seats = {name: seat for seat, name in enumerate(lab.booted, start=1)}
    server, token = address(seats[controller]), secrets.token_hex(16)
    login = files.kubeconfig(server, token, settings.context or "lab")

    def set_up(host: str, own: dict[str, str]) -> None:
        for path, text in (login | own).items():
            lab.write_file(host, path, text)

    def join(host: str) -> None:
        set_up(host, files.node(host.lower(), address(seats[host]), seats[host]))
        lab.must(host, "chmod +x /usr/local/sbin/*-in-lab && systemctl enable --now containerd kubelet")
        patch = ["kubectl", "patch", "node", host.lower(), "--subresource=status", f"--patch={_DEVICES}"]
        wait_for(f"{host} to join Kubernetes", lambda: lab.run(controller, patch).status == 0, _PATIENCE_S)

    def ready() -> bool:
        found = json.loads(lab.must(controller, "kubectl get nodes --output=json"))["items"]
        usable = all(not each["spec"].get("taints") and "rdma/hca" in each["status"]["allocatable"] for each in found)
        return usable and lab.run(controller, "kubectl get serviceaccount default").status == 0

    set_up(controller, files.control_plane(server, token))
    lab.must(controller, ["systemctl", "enable", "--now", *files.SERVER_UNITS])
    programs.build_image(lab, controller, settings.image)
    serving = f"cp {files.AUTHORITY} {programs.IN_HOST}/authority.crt && kubectl get --raw=/readyz"
    wait_for("the API server", lambda: lab.run(controller, serving).status == 0, _PATIENCE_S)
    lab.must(controller, ["systemctl", "enable", "--now", *files.CONTROL_UNITS])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(join, nodes))
    wait_for("the nodes of Kubernetes to become ready", ready, _PATIENCE_S)
