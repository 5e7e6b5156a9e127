"""Community SONiC, through writes to CONFIG_DB."""

from fabricops.switches.platform import Dialect, Platform, QosSupport, Shutdown
from fabricops.switches.platforms.sonic import (
    commands,
    editing,
    hazards,
    headroom,
    meaning,
    outputs,
    status,
    syntax,
    transaction,
)

PLATFORM = Platform(
    name="sonic",
    dialect=Dialect(
        netmiko_type="linux",
        network_os=(),
        running="show runningconfiguration all",
        startup="cat /etc/sonic/config_db.json",
    ),
    recognises=syntax.recognises,
    parse=syntax.parse,
    unparse=syntax.unparse,
    lldp_sends_aliases=True,
    supplement=headroom.read_table,
    ports=meaning.ports,
    qos=QosSupport(
        meaning=meaning.meaning,
        edit=editing.edit,
        set_mtu=editing.set_mtu,
        unused=editing.unused,
        objections=editing.objections,
        hazards=hazards.hazards,
        unsettling=r"(?:BUFFER_\w+|_MAP|_TO_QUEUE|SCHEDULER|CABLE_LENGTH)\||DEL 'QUEUE| scheduler\b",
    ),
    factory=editing.factory,
    commands=commands.commands,
    transaction=transaction.Writes,
    status_commands=lambda ports: [transaction.CHECKPOINTS, *status.COMMANDS],
    links=status.links,
    neighbours=status.neighbours,
    counters=status.counters,
    counter_sources=status.sources,
    read_output=outputs.read_output,
    shutdown=Shutdown(lambda port: ("PORT", port, "admin_status"), "down", "up"),
    max_mtu=meaning.MAX_MTU,
    checkpoints=transaction.checkpoints,
    suffix="json",
    as_file=commands.as_tables,
)
