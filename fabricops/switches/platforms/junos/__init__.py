"""Juniper Junos on QFX switches that schedule ports directly."""

from __future__ import annotations

from fabricops.switches.platform import Dialect, Platform, QosSupport, Shutdown
from fabricops.switches.platforms.junos import commands, editing, hazards, meaning, outputs, status, text, transaction
from fabricops.switches.state import PERCENT

PLATFORM = Platform(
    name="junos",
    dialect=Dialect(
        netmiko_type="juniper_junos",
        network_os=("junipernetworks.junos.junos", "juniper.device.junos"),
        running="show configuration | display inheritance | no-more",
        startup=None,
        refusal=r"^(?:error: |syntax error|unknown command|missing argument|[Ii]nvalid |Value .* is not within range)",
        # While a commit waits to be confirmed, Netmiko stops at the `#` of the notice above the prompt.
        prompt=r"[\w.@-]+@[\w.:-]+",
        noise=r"(?:\{\w+(?::\d+)?\})?(?:\[edit[^\]\n]*\])?|# commit confirmed will be rolled back.*",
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
        unsettling="congestion-notification-profile|classifiers|forwarding-classes",
        disruptive=("mtu",),
        ecn_unit=PERCENT,
        cnp_has_priority=False,
        hitless=("ecn",),
    ),
    factory=editing.factory,
    commands=commands.commands,
    transaction=transaction.ConfirmedCommit,
    status_commands=status.commands,
    links=status.links,
    neighbours=status.neighbours,
    counters=status.counters,
    counter_sources=status.sources,
    read_output=outputs.read_output,
    shutdown=Shutdown(lambda port: ("interfaces", port, "disable"), ""),
    max_mtu=editing.MAX_FRAME - meaning.HEADER,
    suffix="set",
)
