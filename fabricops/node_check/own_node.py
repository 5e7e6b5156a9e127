"""How a checker with the whole site's expectations finds those of the host that it runs on.

What only one host expects is kept in compressed blocks, sorted by name, so a host unpacks just one block.
"""

from __future__ import annotations

from fabricops.model.hostnames import HostNames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

# For a host whose name is not its node's. An image leaves this file to whatever boots it.
NAME_FILE = "/etc/fabricops/node-name"
_HOSTS_PER_BLOCK = 64


def _label(name: str) -> str:
    return name.partition(".")[0].lower()


def pack(hosts: Mapping[str, Any]) -> dict[str, str]:
    """The blocks, each under its first label. Names that differ only in their domains share a block."""
    import binascii
    import json
    import zlib

    blocks: dict[str, dict[str, Any]] = {}
    first = last = None
    for name in sorted(hosts, key=lambda name: (_label(name), name)):
        if first is None or (len(blocks[first]) >= _HOSTS_PER_BLOCK and _label(name) != last):
            first = _label(name)
        blocks.setdefault(first, {})[name], last = hosts[name], _label(name)
    packed = {
        first: zlib.compress(json.dumps(block, separators=(",", ":")).encode()) for first, block in blocks.items()
    }
    return {first: binascii.b2a_base64(block, newline=False).decode() for first, block in packed.items()}


def own_name(root: str = "") -> str:
    """The name that this host has been given in `NAME_FILE`, or else the kernel's."""
    try:
        with open(root + NAME_FILE, encoding="utf-8-sig") as stream:
            if given := stream.read().strip():
                return given
    except FileNotFoundError:
        pass
    with open(f"{root}/proc/sys/kernel/hostname", encoding="utf-8") as stream:
        return stream.read().strip()


def is_site_wide(expected: Mapping[str, Any]) -> bool:
    return "hosts" in expected


def expectations_of(name: str, site_wide: Mapping[str, Any]) -> dict[str, Any] | None:
    """What a checker made for this host alone would hold. None for a stranger, or a name that could mean several."""
    import binascii
    import json
    import zlib

    first = max((first for first in site_wide["hosts"] if first <= _label(name)), default=None)
    block = {} if first is None else json.loads(zlib.decompress(binascii.a2b_base64(site_wide["hosts"][first])))
    found = HostNames(block).pair([name]).get(name)
    if found is None:
        return None
    own = block[found]
    if "type" in own:
        own |= {"node": found, "shared": site_wide["types"][own.pop("type")], **site_wide["common"]}
    return {"version": site_wide["version"], **own}
