"""Arista EOS."""

from fabricops.switches.platform import Dialect, Platform, QosSupport, Shutdown
from fabricops.switches.platforms.eos import editing, hazards, meaning, outputs, status, syntax
from fabricops.switches.platforms.eos.transaction import ConfigSession

PLATFORM = Platform(
    name="eos",
    dialect=Dialect(
        netmiko_type="arista_eos",
        network_os=("arista.eos.eos",),
        running="show running-config",
        startup="show startup-config",
        refusal=r"^% |^Maximum number of pending sessions",
        needs_enable=True,
    ),
    recognises=syntax.recognises,
    parse=syntax.parse,
    unparse=syntax.unparse,
    ports=meaning.ports,
    qos=QosSupport(
        meaning=meaning.meaning,
        edit=editing.edit,
        set_mtu=editing.set_mtu,
        unused=editing.unused,
        objections=editing.objections,
        hazards=hazards.hazards,
        unsettling=r"service-profile|qos (trust|map)|priority-flow-control (on|priority)",
        unsupported={"cable-length": "EOS has no known command for it"},
    ),
    factory=editing.factory,
    commands=syntax.commands,
    transaction=ConfigSession,
    status_commands=lambda ports: list(status.COMMANDS),
    links=status.links,
    neighbours=status.neighbours,
    counters=status.counters,
    counter_sources=status.sources,
    read_output=outputs.read_output,
    shutdown=Shutdown(lambda port: ("ports", port, "shutdown"), "shutdown"),
    max_mtu=meaning.MTU,
)
