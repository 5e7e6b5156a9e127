"""What `inspect` reads in OpenSM's files, and in the output of sminfo and ibqueryerrors. No key is ever shown."""

from __future__ import annotations

import re

from fabricops.infiniband.opensm import nvidia
from fabricops.infiniband.opensm.opensm_conf import (
    DEFAULTS,
    UNSET,
    is_default,
    option_names,
    parse_options,
    without_secrets,
)
from fabricops.infiniband.opensm.partitions_conf import PartitionError, parse_rules, tables
from fabricops.infiniband.subnet.discovery import without_colours
from fabricops.infiniband.subnet.sources.diags import parse_counters, parse_sminfo
from fabricops.model.evidence import Output, Unreadable
from fabricops.model.inspection import Inspection

PARTITIONS = "opensm-partitions"

_KNOWN = nvidia.OPTIONS | DEFAULTS.keys()
_RULE = re.compile(r"(?m)^[ \t]*(?:[\w.-]*[ \t]*=[ \t]*(?:0[xX][0-9a-fA-F]{1,4}|[0-9]{1,6})|Default)[ \t]*[,:]")
# A rule may have any name, and no P_Key: then its first member tells it.
_FIRST_MEMBER = re.compile(r"(?m)^[^#:;\"\n]*:\s*(?:ALL(?:_[A-Z]+)?|SELF|0[xX][0-9a-fA-F]+)[ \t]*[=,;]")


def is_partitions(text: str) -> bool:
    head = text[:100_000]
    if set(option_names(head)) <= _KNOWN:  # an option's value may look like a rule
        return False
    return bool(_RULE.search(head) or (";" in head and _FIRST_MEMBER.search(head)))


def is_options(text: str) -> bool:
    """A file may set only a vendor's options, or have every line commented out."""
    head = text[:200_000]
    names = set(option_names(head))
    if not names:
        return any("_" in name and name in _KNOWN for name in re.findall(r"(?m)^[ \t]*#[ \t]*(\w+)[ \t]", head))
    known = names & _KNOWN
    telling = sum("_" in name for name in known)  # `qos` and `guid` also begin lines of other files
    only_options = all(name in _KNOWN or "_" in name for name in names)  # a later build has more of them
    return bool(known) and (only_options or 3 * telling >= len(names))


def inspect_text(text: str) -> Inspection | None:
    if is_partitions(text):
        return _partitions(text)
    if is_options(text):
        return _options(text)
    text = without_colours(text).replace("\xa0", " ")
    text = "\n".join(line.rstrip() for line in text.split("\n"))
    if re.search(r"(?m)^sminfo: ", text[:2000]):
        answer = parse_sminfo(Output(255 if "iberror" in text else 0, text, ""))
        found = answer and {"guid": f"{answer.guid:#018x}", "priority": answer.priority, "state": answer.state}
        return Inspection("sminfo", found or {"state": "no answer"})
    if re.search(r"(?m)^## Summary: \d+ nodes checked|^Errors for .*\n +GUID 0x", text):
        ports = parse_counters(Output(0, text, "")).ports
        details = {f"{guid:#018x}:{port}": counters for (guid, port), counters in ports.items()}
        return Inspection("ibqueryerrors", {"ports_with_counts": len(ports)}, details)
    return None


def inspect_partitions(data: bytes) -> Inspection:
    """Byte for byte: line ends and encodings that do no harm to a capture make OpenSM reject this file."""
    return _partitions(data.decode("latin-1"))


def _partitions(text: str) -> Inspection:
    try:
        found = tables(parse_rules(text))
    except PartitionError as error:
        raise Unreadable(f"OpenSM would reject this partition file, and open the whole fabric: {error}") from None
    details = {
        f"{pkey:#06x}": {
            "name": table.name,
            "everyone": table.hosts,
            "members": {f"{guid:#018x}": how for guid, how in table.listed.items()},
            "flags": table.flags,
        }
        for pkey, table in found.items()
    }
    return Inspection(PARTITIONS, {"partitions": len(found), "pkeys": list(details)}, details)


def _options(text: str) -> Inspection:
    options = parse_options(without_secrets(text))
    engines = options.get("routing_engine", UNSET)
    summary = {
        "priority": int(options.get("sm_priority", "0")),
        "routing": [] if engines == UNSET else engines.split(","),
        "qos": options.get("qos") == "TRUE",
        "unknown_options": [name for name in options if name not in DEFAULTS],
    }
    changed = {name: value for name, value in options.items() if not is_default(name, value)}
    return Inspection("opensm-options", summary, changed)
