"""In one pod for the cluster: a taint on the nodes whose condition says that they fail, up to the cap."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.error import HTTPError

from fabricops.kubernetes.agent.api import Api
from fabricops.kubernetes.agent.condition import condition_of

TAINT = {"key": "fabricops/unhealthy", "effect": "NoSchedule"}


class _Node(NamedTuple):
    name: str
    version: str
    fault: str | None
    tainted: bool
    in_service: bool
    other_taints: list[Any]


def _node(item: Mapping[str, Any]) -> _Node:
    about, condition, taints = item["metadata"], condition_of(item), item["spec"].get("taints", [])
    others = [each for each in taints if not TAINT.items() <= each.items()]
    ready = any((each["type"], each["status"]) == ("Ready", "True") for each in item["status"].get("conditions", ()))
    fault = condition.get("message", "it fails") if condition.get("status") == "True" else None
    in_service = ready and not item["spec"].get("unschedulable")
    return _Node(about["name"], about["resourceVersion"], fault, others != taints, in_service, others)


def reconcile(api: Api, cap: int) -> list[str]:
    """One round. A node that is cordoned or down takes no pod anyway, and so no room under the cap."""
    nodes = list(map(_node, api.nodes()))
    failing = sorted((node for node in nodes if node.fault and node.in_service), key=lambda node: not node.tainted)
    over = {node.name for node in failing[cap:]}
    done = []
    for node in sorted(nodes, key=lambda node: not node.tainted):
        wanted = bool(node.fault and cap) and node.name not in over
        if wanted == node.tainted:
            continue
        # With the version, the server refuses to let us overwrite a taint that someone has set meanwhile.
        change = {
            "metadata": {"resourceVersion": node.version},
            "spec": {"taints": node.other_taints + [TAINT] * wanted},
        }
        try:
            api.patch(node.name, change)
        except HTTPError as error:
            if error.code not in (404, 409):
                raise
        else:
            done.append(f"tainted {node.name}: {node.fault}" if wanted else f"lifted the taint of {node.name}")
    if over:
        names = ", ".join(sorted(over)[:20]) + " and others" * (len(over) > 20)
        done.append(f"{len(failing)} nodes fail, and only {cap} may be tainted: {names} stay in service")
    return done
