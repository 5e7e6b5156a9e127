"""What a traffic test has to know of a host: how to use its NICs, their counters, and who else is using them."""

from __future__ import annotations

import ipaddress
import re
from typing import Any

from fabricops.hosts.driver.queue_pairs import queue_pair_users
from fabricops.hosts.nics.locate import INTERFACES, Location, locate
from fabricops.hosts.nics.ports import parse_rate, parse_state
from fabricops.model.evidence import Inapplicable, Unreadable
from fabricops.probe.recorder import Recorder, attempt

_ACTIVE_MTU = re.compile(r"active_mtu:\s+(\d+)")


def users(host: Recorder, resident: list[str]) -> list[str]:
    return queue_pair_users(host.stdout(["rdma", "resource", "show", "qp"]), resident)


def describe(host: Recorder, nics: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For each NIC, what perftest has to be told; or the `fault` that it has, or the `error` in reading it."""
    described = []
    for nic in nics:
        try:
            described.append(_describe(host, nic))
        except (Unreadable, Inapplicable, ValueError) as error:
            described.append({"error": str(error)})
    return described


def _describe(host: Recorder, nic: dict[str, Any]) -> dict[str, Any]:
    at = locate(host, nic)
    if at is None:
        return {"fault": "no RDMA device"}
    if (state := parse_state(host.text(f"{at.port_folder}/state"))) != "ACTIVE":
        return {"fault": f"the port is {state}"}
    found: dict[str, Any] = {"device": at.device, "port": at.port, "netdev": at.netdev}
    found["rate_gbps"] = parse_rate(host.text(f"{at.port_folder}/rate")).gbps
    found["cpus"] = _numbers(host.maybe_text(f"{at.folder}/device/local_cpulist") or "")
    with attempt():
        mtu = _ACTIVE_MTU.search(host.stdout(["ibv_devinfo", "-d", at.device, "-i", str(at.port)]))
        found["mtu"] = int(mtu[1]) if mtu else None
    if nic["roce"]:
        gid = _gid(host, at, nic["subnet"])
        return (
            {**found, **gid} if gid else {"fault": f"no RoCE v2 GID for an address in {nic['subnet'] or 'any subnet'}"}
        )
    folder = f"{at.port_folder}/pkeys"
    keys = [(int(index), host.integer(f"{folder}/{index}")) for index in host.listing(folder)]
    return {**found, "pkeys": sorted(slot for slot in keys if slot[1] & 0x7FFF)}


def _gid(host: Recorder, at: Location, subnet: str | None) -> dict[str, Any] | None:
    """As NCCL chooses: RoCE v2, and IPv4 before IPv6. An index differs between hosts and between boots."""
    routable = None
    for index in sorted(map(int, host.listing(f"{at.port_folder}/gids"))):
        gid = ipaddress.IPv6Address(host.text(f"{at.port_folder}/gids/{index}"))
        address = gid.ipv4_mapped or gid
        if not int(gid) or gid.is_link_local or (subnet and address not in ipaddress.ip_network(subnet)):
            continue
        if host.text(f"{at.port_folder}/gid_attrs/types/{index}") == "RoCE v2":
            found = {"gid_index": index, "address": str(address)}
            if address.version == 4:
                return found
            routable = routable or found
    return routable


def _numbers(ranges: str) -> list[int]:
    spans = [part.split("-") for part in ranges.strip().split(",") if part]
    return [number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)]


def counters(host: Recorder, nics: list[dict[str, Any]]) -> list[dict[str, int]]:
    """Each NIC's counters by name. `priority` is that of the job's class on RoCE, and None on InfiniBand."""
    return [_counters(host, nic) for nic in nics]


def _counters(host: Recorder, nic: dict[str, Any]) -> dict[str, int]:
    found = {}
    port = Location(host, nic["device"], nic["port"], None).port_folder
    for folder in (f"{port}/counters", f"{port}/hw_counters"):
        for name in set(host.maybe_listing(folder) or ()) - {"lifespan"}:
            with attempt():
                found[name] = host.integer(f"{folder}/{name}")
    with attempt():
        if nic["netdev"] and nic["priority"] is None:
            for name in ("tx_bytes", "rx_bytes"):
                found[f"ipoib_{name}"] = host.integer(f"{INTERFACES}/{nic['netdev']}/statistics/{name}")
        elif nic["netdev"]:
            of_class = f"[rt]x_(?:prio{nic['priority']}|global)_(?:pause|discards)"
            wanted = rf"(?m)^\s+({of_class}|rx_discards_phy|rx_crc_errors_phy|link_down_events_phy): (\d+)$"
            found |= {name: int(n) for name, n in re.findall(wanted, host.stdout(["ethtool", "-S", nic["netdev"]]))}
    return found
