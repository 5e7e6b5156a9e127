"""Cisco NX-OS on Nexus 9000 switches with eight queues."""

from __future__ import annotations

from fabricops.switches.platform import Dialect, Platform, QosSupport, Shutdown
from fabricops.switches.platforms.nxos import commands, editing, hazards, meaning, outputs, status, text, transaction

PLATFORM = Platform(
    name="nxos",
    dialect=Dialect(
        netmiko_type="cisco_nxos",
        network_os=("cisco.nxos.nxos",),
        running="show running-config",
        startup="show startup-config",
        refusal=r"^\s*(?:% |ERROR: |Invalid .* at '\^' marker|[Ss]yntax error)",
    ),
    recognises=text.recognises,
    parse=text.parse,
    unparse=text.unparse,
    ports=meaning.ports,
    qos=QosSupport(
        meaning=meaning.meaning,
        edit=editing.edit,
        set_mtu=editing.set_mtu,
        unused=editing.unused,
        objections=editing.objections,
        hazards=hazards.hazards,
        unsettling="service-policy|priority-flow-control mode",
        ecn_step=meaning.KBYTE,
        watchdog_timers=(),
        discards_by_queue=False,
        unsupported={"cable-length": "NX-OS has no such setting; a cable above 100 m is checked as `headroom`"},
        cnp_has_priority=False,
        hitless=("watchdog",),
    ),
    factory=editing.factory,
    commands=commands.commands,
    transaction=transaction.Checkpoint,
    status_commands=status.commands,
    links=status.links,
    neighbours=status.neighbours,
    counters=status.counters,
    counter_sources=status.sources,
    read_output=outputs.read_output,
    shutdown=Shutdown(lambda port: ("interface", port, "shutdown"), "shutdown"),
    max_mtu=editing.MAX_MTU,
    checkpoints=status.checkpoints,
)
