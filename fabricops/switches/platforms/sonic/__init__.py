"""Community SONiC, through patches of CONFIG_DB."""

from fabricops.switches.platform import Dialect, Platform, QosSupport
from fabricops.switches.platforms.sonic import editing, meaning, outputs, status, syntax, transaction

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
    ports=meaning.ports,
    qos=QosSupport(
        meaning=meaning.meaning,
        edit=editing.edit,
        set_mtu=editing.set_mtu,
        unused=editing.unused,
        objections=editing.objections,
        cable_lengths_m=(5, 40, 300),
    ),
    factory=lambda switch: {"PORT": {port: {} for port in switch.port_names}},
    commands=syntax.commands,
    transaction=transaction.Patch,
    status_commands=lambda ports: [transaction.CHECKPOINTS, *status.COMMANDS],
    links=status.links,
    neighbours=status.neighbours,
    counters=status.counters,
    read_output=outputs.read_output,
    max_mtu=meaning.MAX_MTU,
    checkpoints=transaction.checkpoints,
    suffix="json",
    as_file=syntax.as_tables,
)
