"""Each node of intent is a machine of its own."""

from __future__ import annotations

from fabricops.model.check import check
from fabricops.model.facts import NodeTarget, each_node
from fabricops.model.finding import Explains, Outcome, failed
from fabricops.model.machines import misdirected


@check("device.unique", over=each_node, vital=True)
def device_unique(host: NodeTarget) -> Outcome | None:
    """No two nodes lead to one machine, and no node to a machine that has another node's name.

    Reads: each host's boot id and host name. A machine of its own counts as no pass.

    Why: the node that was meant has not been looked at, and a rollout would drain one machine and reboot another.

    Next: mend `ansible_host` in the inventory, the name in DNS, or the machine's host name.
    """
    name = host.node.name
    if (reason := host.facts.memo(misdirected).get(name)) is None:
        return None
    fix = f"see where the inventory and DNS lead for {name}, and what that machine's `hostname` says"
    places = [name, *(f"{name}:{nic}" for nic in host.node.type.nics)]
    return failed("a machine of its own", reason, fix, explains=Explains(("*",), places))
