"""NVIDIA Cumulus Linux 5, through NVUE."""

from fabricops.switches.platform import Dialect, Platform, QosSupport, Shutdown
from fabricops.switches.platforms.cumulus import editing, hazards, meaning, outputs, status, syntax
from fabricops.switches.platforms.cumulus.transaction import Revision

PLATFORM = Platform(
    name="cumulus",
    dialect=Dialect(
        netmiko_type="linux",
        network_os=("nvidia.nvue.httpapi", "nvue"),
        running="nv config show -r applied",
        startup="nv config show -r startup",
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
        unsettling=r" qos (roce|pfc|link-pause|mapping|egress-queue-mapping|traffic-pool) ",
        watchdog_timers=("detect_ms",),
    ),
    factory=lambda switch: {},
    commands=syntax.commands,
    transaction=Revision,
    status_commands=status.commands,
    links=status.links,
    neighbours=status.neighbours,
    counters=status.counters,
    counter_sources=status.sources,
    read_output=outputs.read_output,
    shutdown=Shutdown(lambda port: ("interface", port, "link", "state"), "down", "up"),
    max_mtu=meaning.MTU,
    suffix="sh",
)
