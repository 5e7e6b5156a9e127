"""Records from NetBox's API. NetBox itself follows cables through patch panels, so every request is for a page."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from fabricops.model.errors import InputError
from fabricops.model.hostlist import natural_key
from fabricops.model.sections.cabling import Cable, End
from fabricops.model.sections.location import Location
from fabricops.netbox.client import Client, Row
from fabricops.netbox.records import CONNECTED, IDLE, METRES, Device, Link, Port, Records, speller

_INTERFACE = "dcim.interface"
_INTERFACE_FIELDS = (
    "device,name,type,speed,enabled,mgmt_only,wwn,parent,channels,channel_id,cable,"
    "connected_endpoints,connected_endpoints_type,connected_endpoints_reachable"
)
_PLATFORMS = {"cumulus": "cumulus", "eos": "eos", "sonic": "sonic", "nxos": "nx.?os", "junos": "junos"}
_LANE_GBPS = {"fdr": 14, "edr": 25, "hdr": 50, "ndr": 100, "xdr": 200}
_OUTSIDE = "its cable leads to a device that the filter does not choose"
_UNTRACED = "NetBox traces its cable to no single interface; complete the path, or give a split port its channels"


def read_netbox(url: str, timeout_s: float, spelling: Iterable[str] = ()) -> Records:
    """The devices that the URL's filters choose, and the cables between them."""
    client = Client(url, timeout_s)
    devices = client.devices("name,display,role,platform,status,rack,position")
    if not devices:
        raise InputError(f"NetBox shows no device at {url}: check the filters, and what the token may view")
    return _Reading(client, url, {row["id"]: row for row in devices}, spelling).records()


class _Reading:
    def __init__(self, client: Client, url: str, devices: Mapping[int, Row], spelling: Iterable[str]) -> None:
        self._client = client
        self._records = Records(url)
        rows = client.related("dcim.interfaces", _INTERFACE_FIELDS, "device_id", devices)
        names = self._name({row["device"]["id"] for row in rows if row["cable"]}, devices, spelling)
        self._rows = {row["id"]: row for row in rows if row["device"]["id"] in names}
        self._ends = {key: End(names[row["device"]["id"]], row["name"]) for key, row in self._rows.items()}
        self._keys = {end: key for key, end in self._ends.items()}
        cables = client.related("dcim.cables", "status,profile,length,length_unit", "device_id", names)
        self._cables = {row["id"]: row for row in cables}
        fields = "address,assigned_object_id"
        self._add_ports(client.related("ipam.ip_addresses", fields, "device_id", names, status="active"))

    def _name(self, cabled: set[int], devices: Mapping[int, Row], spelling: Iterable[str]) -> dict[int, str]:
        spelt, names = speller(spelling), {}
        for key in sorted(cabled):
            row = devices[key]
            name = names[key] = spelt(row["name"] or row["display"])
            if name in self._records.devices:
                raise InputError(f"two of NetBox's devices would be called {name}: add a filter, such as site=NAME")
            slug = _of(row, "platform", "slug")
            self._records.devices[name] = Device(
                _of(row, "role", "slug"),
                next((ours for ours, theirs in _PLATFORMS.items() if re.search(rf"(?<![a-z]){theirs}", slug)), None),
                _of(row, "status"),
                Location(_of(row, "rack", "name") or None, int(row["position"] or 0) or None),
            )
        return names

    def _add_ports(self, addresses: Iterable[Row]) -> None:
        held, children = defaultdict(list), defaultdict(list)
        for row in addresses:
            held[row["assigned_object_id"]].append(row["address"])
        for row in sorted(self._rows.values(), key=lambda row: natural_key(row["name"])):
            if row["parent"] and "." not in row["name"]:  # swp1.100 is a VLAN
                children[row["parent"]["id"]].append(row["name"])
        for key, row in self._rows.items():
            guid = int(row["wwn"].replace(":", ""), 16) if row["wwn"] else None
            parts = tuple(held.get(key, ())), tuple(children.get(key, ()))
            self._records.ports[self._ends[key]] = Port(_of(row, "type"), _gbps(row), row["mgmt_only"], guid, *parts)

    def records(self) -> Records:
        cabled = {key: row for key, row in self._rows.items() if row["cable"] and not row.get("channels")}
        if hidden := {row["cable"]["id"] for row in cabled.values()} - self._cables.keys():
            raise InputError(
                f"NetBox does not show {len(hidden):,} of these devices' cables: the token may not view them, or they"
                " were removed just now"
            )
        far = {key: _endpoints(row) for key, row in cabled.items()}
        rest = {}
        for key, row in cabled.items():
            if len(far[key]) == 1 and far.get(far[key][0]) == [key]:
                if key < far[key][0]:
                    self._link(self._ends[key], self._ends[far[key][0]], row["connected_endpoints_reachable"])
            elif far[key] and self._rows.keys().isdisjoint(far[key]):
                self._leave_out(key, _OUTSIDE)
            elif far[key] or not row.get("channel_id"):  # a free channel shows its parent's cable
                rest[key] = row["cable"]["id"]
        self._add_breakouts(set(rest.values()))
        explained = {self._records.whole(end) for link in self._records.links for end in link.cable[:2]}
        explained = explained.union(*self._records.left_out.values())
        for key in (key for key in rest if self._ends[key] not in explained):
            self._leave_out(key, _UNTRACED)
        return self._records

    def _leave_out(self, key: int, reason: str) -> None:
        row, end = self._rows[key], self._ends[key]
        if _of(self._cables[row["cable"]["id"]], "status") == CONNECTED and not self._records.is_management(end):
            self._records.left_out[reason].add(end)

    def _add_breakouts(self, cables: set[int]) -> None:
        """Only a cable's own list of ends has the order of its legs, and a port with a free leg has no endpoint."""
        fields = "cable,cable_end,connector,termination_type,termination_id"
        sides: dict[int, dict[str, dict[int, End | None]]] = defaultdict(lambda: {"A": {}, "B": {}})
        indirect = set()
        rows = self._client.related("dcim.cable_terminations", fields, "cable_id", cables)
        for row in sorted(rows, key=lambda row: row["id"]):
            side = sides[row["cable"]][row["cable_end"]]
            side[row.get("connector") or len(side) + 1] = self._ends.get(row["termination_id"])
            if row["termination_type"] != _INTERFACE:
                indirect.add(row["cable"])
        for cable in sorted(sides.keys() - indirect):
            a, b = ([side.get(at + 1) for at in range(max(side, default=0))] for side in sides[cable].values())
            for near, far in self._records.paired(a, b, _of(self._cables[cable], "profile")) if a and b else ():
                self._link(near, far, True)

    def _link(self, a: End, b: End, reachable: bool) -> None:
        records = self._records
        rows = [self._rows[self._keys[records.whole(end)]] for end in (a, b)]
        near, far = (self._cables[row["cable"]["id"]] for row in rows)
        statuses = [_of(near, "status"), _of(far, "status"), *(records.devices[end.device].status for end in (a, b))]
        statuses += [CONNECTED if reachable else "planned", *("disabled" for row in rows if not row["enabled"])]
        shares = ((records.port(end).rate_gbps, records.legs[end].of if end in records.legs else 1) for end in (a, b))
        rate = min((gbps / legs for gbps, legs in shares if gbps), default=None)
        # Between panels lie cables that neither end names.
        length = round(near["length"] * METRES[_of(near, "length_unit")], 2) if near is far and near["length"] else None
        status = next((each for each in statuses if each in IDLE), CONNECTED)
        records.links.append(Link(Cable(a, b, rate, length), status))


def _of(row: Mapping[str, Any], field: str, key: str = "value") -> str:
    return str((row.get(field) or {}).get(key, ""))


def _endpoints(row: Row) -> list[int]:
    return [each["id"] for each in row["connected_endpoints"] or () if row["connected_endpoints_type"] == _INTERFACE]


def _gbps(row: Row) -> float | None:
    """NetBox labels `infiniband-ndr` as one lane, and people choose it for four, so it gives no rate."""
    kind = _of(row, "type")
    if row["speed"]:
        return float(row["speed"] / 1e6)
    if lanes := re.fullmatch(r"infiniband-(\w+)-(\d+)x", kind):
        return _LANE_GBPS.get(lanes[1], 0) * int(lanes[2]) or None
    ethernet = re.match(r"([\d.]+)([gt]?)base", kind)
    return float(ethernet[1]) * {"": 0.001, "g": 1, "t": 1000}[ethernet[2]] if ethernet else None
