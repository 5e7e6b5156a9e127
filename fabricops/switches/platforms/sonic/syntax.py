"""CONFIG_DB's QoS tables as a tree."""

from __future__ import annotations

import json
import re

from fabricops.switches.platform import Tree
from fabricops.switches.platforms.sonic import headroom, routing_lines
from fabricops.switches.readers import json_in
from fabricops.switches.trees import at

_WHOLE = (
    *("DSCP_TO_TC_MAP", "TC_TO_QUEUE_MAP", "TC_TO_PRIORITY_GROUP_MAP", "MAP_PFC_PRIORITY_TO_QUEUE", "PORT_QOS_MAP"),
    *("WRED_PROFILE", "SCHEDULER", "QUEUE", "PFC_WD", "CABLE_LENGTH", "BUFFER_PG", "BUFFER_QUEUE", "BUFFER_PROFILE"),
    *("BUFFER_POOL", "TC_TO_DSCP_MAP", "ACL_RULE", headroom.TABLE),
)
_IN_PART = {
    "PORT": ("mtu", "speed", "admin_status"),
    "PORTCHANNEL": ("mtu",),
    "PORTCHANNEL_MEMBER": (),
    "DEVICE_METADATA": ("hostname", "buffer_model", "platform", "hwsku"),
    "VLAN_MEMBER": (),
    "ACL_TABLE": ("type", "ports"),
}


def recognises(text: str) -> bool:
    tables = "|".join((*_WHOLE, "PORT", "DEVICE_METADATA"))
    return text.lstrip().startswith("{") and bool(re.search(rf'"({tables})"\s*:\s*\{{', text))


def parse(text: str) -> Tree:
    tables = json_in(text)
    tree = {name: {key: at(tables, name, key) for key in tables[name]} for name in _WHOLE if name in tables}
    for name in _IN_PART.keys() & tables.keys():
        tree[name] = {key: {k: entry[k] for k in _IN_PART[name] if k in entry} for key, entry in tables[name].items()}
    if not tree:
        raise ValueError("it has neither ports nor QoS")
    tree |= routing_lines.kept(tables)
    hostname = at(tree, "DEVICE_METADATA", "localhost").get("hostname")
    return {**tree, "hostname": hostname} if hostname else tree


def unparse(tree: Tree) -> str:
    tables = {name: table for name, table in tree.items() if name not in ("hostname", "routing")}
    return json.dumps(at(tree, "routing") | tables, sort_keys=True)
