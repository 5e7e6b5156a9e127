"""The counters of switch ports, by `perfquery`: one query for each port, with no discovery and no subnet manager.

A switch that does not answer costs one timeout, and holds up no other.
"""

from __future__ import annotations

import re

from fabricops.infiniband.subnet.sources.diags import Commands, Counters, last_words
from fabricops.model.evidence import Inapplicable, Unreadable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from fabricops.model.evidence import Evidence
    from fabricops.probe.recorder import Recorder

    # A switch's GUID and LID, whether its wide counters were asked for, and the ports.
    Query = tuple[int, int, bool, list[int]]

_TIMEOUT_S = 10.0
_HEAD = r"(?m)^# Port (?:extended )?counters: Lid \d+ port (\d{1,3}) \(CapMask: \w+(?: CapMask2: (0x[0-9A-F]+))?\)$"
_HAS_WIDE_ERRORS = 0x2
# A port's list is whole when it has this line, which both kinds of list print after every other error counter.
_LAST = "PortXmitWait"
_TRAFFIC = r"PortSelect|CounterSelect\d?|Port\w*(?:Data|Pkts)"


def read_counters(host: Recorder, commands: Commands, switches: Mapping[int, tuple[int, list[int]]]) -> list[Query]:
    """Read these ports of each switch, given by GUID with its LID, and return the queries that were made.

    The first port tells whether a switch answers, and has wide error counters. What stays unread is asked once more,
    without the port at which perfquery gave up, which is then asked for alone.
    """

    def ask(queries: list[Query]) -> list[Query]:
        argvs = [commands.port_counters(lid, wide, ports) for _, lid, wide, ports in queries if ports]
        host.keep_outputs(argvs, timeout_s=_TIMEOUT_S, wanted=_without_zeros)
        return [query for query in queries if query[3]]

    first = ask([(guid, lid, True, ports[:1]) for guid, (lid, ports) in switches.items()])
    wide = {query[0] for query in first if not _unread(host, commands, query)}
    silent = ask([query for query in first if query[0] not in wide and not _answered(host, commands, query)])
    wide.update(query[0] for query in silent if not _unread(host, commands, query))
    mute = {query[0] for query in silent if "classportinfo" in _said(host, commands, query)}
    queries = ((guid, lid, guid in wide, ports[guid in wide :]) for guid, (lid, ports) in switches.items())
    rest = ask([query for query in queries if query[0] not in mute])
    left = [(query, _unread(host, commands, query)) for query in rest]
    again = ask([(*query[:3], part) for query, ports in left for part in (ports[:1], ports[1:])])
    return [*(query for query in first if query[0] in wide | mute), *rest, *again]


def _without_zeros(text: str) -> str:
    """A large fabric's lists are mostly zeros and counts of traffic, which nothing judges."""
    return re.sub(rf"(?m)^(?:(?:{_TRAFFIC}):.*|(?!{_LAST})\w+:\.+0)\n", "", text)


def _answered(evidence: Evidence, commands: Commands, query: Query) -> bool:
    try:
        return evidence.run(commands.port_counters(*query[1:])).status == 0
    except (Unreadable, Inapplicable):
        return False


def _said(evidence: Evidence, commands: Commands, query: Query) -> str:
    return "".join(counters_of(evidence, commands, [query])[query[0]].unread.values())


def _unread(evidence: Evidence, commands: Commands, query: Query) -> list[int]:
    unread = counters_of(evidence, commands, [query])[query[0]].unread
    return [port for port in query[3] if port in unread]


def parse_perfquery(text: str) -> dict[int, dict[str, int]]:
    """The error counters that are not zero, of each port whose list is whole.

    Some releases print wide error counters, as zeros, also of a port whose capabilities say that it has none.
    """
    found, parts = {}, re.split(_HEAD, text)
    for port, capabilities, listed in zip(parts[1::3], parts[2::3], parts[3::3]):
        values = dict(re.findall(r"(?m)^(\w+):\.+(\d{1,20})\n", listed))
        if _LAST in values and (capabilities is None or int(capabilities, 16) & _HAS_WIDE_ERRORS):
            found[int(port)] = {
                name: int(n) for name, n in values.items() if int(n) and not re.fullmatch(_TRAFFIC, name)
            }
    return found


def counters_of(evidence: Evidence, commands: Commands, queries: Iterable[Query]) -> dict[int, Counters]:
    """What the queries gave, by switch. A port that any of them read is read."""
    found: dict[int, Counters] = {}
    for guid, lid, wide, ports in queries:
        counters = found.setdefault(guid, Counters(wide))
        counters.asked = {*(counters.asked or ()), *ports}
        try:
            output = evidence.run(commands.port_counters(lid, wide, ports))
            read, why = parse_perfquery(output.stdout), f"perfquery said: {last_words(output)}"
        except (Unreadable, Inapplicable) as error:
            read, why = {}, str(error)
        for port in ports:
            if port in read:
                counters.ports[guid, port] = read[port]
                counters.unread.pop(port, None)
            elif (guid, port) not in counters.ports:
                counters.unread[port] = why
    for counters in found.values():
        counters.ports = {key: values for key, values in counters.ports.items() if values}
    return found
