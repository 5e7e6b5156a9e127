"""Jobs that fail on a cable, with logs in the forms of NCCL 2.14 to 2.30. It shares no code with `diagnose`."""

import json
import random
import time
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from fabricops.model.sections.cabling import Cable, End

FAILED_AT = 1_798_000_000
VERSIONS = (14, 18, 21, 23, 28, 30)
PREFIXES = ("", "  7: ", "[1,12]<stdout>:", "[default0]:", "[pod/w-0/main] ", "(Worker pid=581) ", " 41%|## | 9it/s]")
# How many other cables have trouble in the same hour.
_UNRELATED = (0, 0, 0, 0, 1, 1, 2, 4)
_PCI = "/sys/bus/pci/devices"


def device(nic):
    """The kernel's numbers do not follow the rails."""
    return f"mlx5_{(int(nic.port[-1]) * 3 + 2) % 8}"


def host_address(node):
    return f"172.16.{int(node[3:]) // 250}.{int(node[3:]) % 250 + 1}"


def gid(nic):
    return f"10.{nic.port[-1]}.{int(nic.device[3:]) // 250}.{int(nic.device[3:]) % 250 + 1}"


def lid(nic):
    return int(nic.device[3:]) * 8 + int(nic.port[-1])


def host_records(site):
    """As much of a snapshot as tells each node's addresses and devices."""
    records = {}
    for name, node in site.nodes.items():
        own = {"lo": "127.0.0.1", "docker0": "172.17.0.1", "eth0": host_address(name)}
        shown = [
            {"ifname": interface, "operstate": "UP", "addr_info": [{"local": address, "prefixlen": 16}]}
            for interface, address in own.items()
        ]
        commands = {"ip -details -json address show": [0, json.dumps(shown), ""]}
        record = records[name] = {"time": FAILED_AT, "commands": commands, "files": {}, "listings": {}, "notes": {}}
        for nic in node.type.nics.values():
            end = End(name, nic.name)
            port = f"/sys/class/infiniband/{device(end)}/ports/1"
            record["listings"][f"{_PCI}/{nic.pci}/infiniband"] = [device(end)]
            record["files"][f"{port}/lid"] = hex(lid(end))
            mapped = "0000:" * 5 + "ffff:" + bytes(map(int, gid(end).split("."))).hex(":", 2)
            record["notes"][f"{port}/gids"] = {"value": [[mapped, "RoCE v2", "eth1"]]}
    return records


def warning(version, node, text, seconds=0):
    stamp = time.strftime("[%Y-%m-%d %H:%M:%S] ", time.localtime(FAILED_AT + seconds)) * (version >= 27)
    return f"{stamp}{node}:4121:4188 [3] transport/net_ib.cc:1295 NCCL WARN {text}"


def completion(version, near, far, roce, status=12, seconds=0):
    name, vendor = {12: ("RETRY_EXC_ERR", 129), 5: ("WR_FLUSH_ERR", 249)}[status]
    if version < 20:
        said = f"error {status}, opcode 0, len 0, vendor err {vendor}" + " (Send)" * (version >= 18)
    elif version < 29:
        said = f"status={status} opcode=0 len=0 vendor err {vendor} (Recv)"
    else:
        said = f"status=IBV_WC_{name}({status}) opcode=IBV_WC_SEND(0) vendor_err={vendor} "
    if roce and version >= 18:
        said += f" localGid ::ffff:{gid(near)} remoteGid{' ' if version < 20 else 's'}::ffff:{gid(far)}"
    lead, hca = ("NET/IB: ", f" hca {device(near)}") if version >= 22 else ("NET/IB : ", "")
    text = f"{lead}Got completion from peer {host_address(far.device)}<40554> with {said}{hca}"
    return warning(version, near.device, text, seconds)


def port_event(version, nic, what="port error", seconds=-30):
    where = f"{device(nic)}:1 " * (version >= 20)
    form = "async event : " if version < 23 else "async error event: " if version < 29 else "non-fatal async event: "
    number = {"port error": "(10)", "port active": "(9)"}[what] * (version >= 29)
    return warning(version, nic.device, f"NET/IB : {where}Got {form}{what}{number}", seconds)


def watchdog(rank):
    return (
        f"[rank{rank}]:[E1223 04:36:40.903881913 ProcessGroupNCCL.cpp:616] [Rank {rank}] Watchdog caught collective"
        " operation timeout: WorkNCCL(SeqNum=808, OpType=ALLREDUCE, Timeout(ms)=600000) ran for 600020 milliseconds"
    )


class Trial(NamedTuple):
    """`decidable` says that the evidence singles the cable out. `troubled` is what the history has of that hour."""

    lines: list[str]
    faulty: Cable
    troubled: set[End]
    decidable: bool


class Cluster:
    def __init__(self, site):
        [self.fabric] = site.fabrics.values()
        self.nodes = list(site.nodes)
        self._cables = defaultdict(list)
        for cable in self.fabric.cables:
            if cable.a.device in site.switches:
                self._cables[cable.a.device].append((cable, cable.b.device))
                self._cables[cable.b.device].append((cable, cable.a.device))
        self._hops = cache(self._hops)

    def _hops(self, sink):
        hops, queue = {sink: 0}, [sink]
        for name in queue:
            for _, peer in self._cables[name]:
                if peer not in hops:
                    hops[peer] = hops[name] + 1
                    queue.append(peer)
        return hops

    def path(self, a, b, choose):
        """The cables of a connection, where `choose` picks among each switch's equal ways on."""
        first, last = self.fabric.cable_at[a], self.fabric.cable_at[b]
        hops, cables, here = self._hops(last.b.device), {first, last}, {first.b.device}
        while last.b.device not in here:
            onward = [way for name in sorted(here) for way in self._cables[name] if hops[way[1]] < hops[name]]
            taken = choose(onward)
            cables, here = cables | {cable for cable, _ in taken}, {peer for _, peer in taken}
        return cables

    def trial(self, seed):
        chance = random.Random(seed)
        roce, version = self.fabric.kind == "roce", chance.choice(VERSIONS)
        nodes = sorted(chance.sample(self.nodes, chance.choice([3, 4, 8, 16, 32])))
        neighbours = {tuple(sorted((nodes[n - 1], nodes[n]))) for n in range(len(nodes))}  # a ring
        neighbours |= {(nodes[(n - 1) // 2], nodes[n]) for n in range(1, len(nodes))}  # and a tree
        flows = [(End(a, f"rail{rail}"), End(b, f"rail{rail}")) for a, b in sorted(neighbours) for rail in range(8)]
        paths = {flow: self.path(*flow, lambda ways: [chance.choice(ways)]) for flow in flows}
        faulty = chance.choice(sorted(set().union(*paths.values())))
        hit = [flow for flow in flows if faulty in paths[flow]]
        failed = [flow[:: chance.choice([1, -1])] for flow in hit if flow == hit[0] or chance.random() < 0.8]
        lines = [completion(version, *flow, roce, seconds=chance.randrange(3)) for flow in failed]
        lines += [completion(version, *flow, roce, 5) for flow in failed]
        lines += map(watchdog, chance.sample(range(8 * len(nodes)), 5))
        if chance.random() < 0.2:  # the first to fail ends, and its other peers' retries run out
            later = [flow for each in flows for flow in (each, each[::-1]) if flow[1].device == failed[0][0].device]
            later = [flow for flow in later if chance.random() < 0.5]
            lines += [completion(version, *flow, roce, seconds=35) for flow in later]
            failed += later * (version < 27)
        went_down = faulty.a.device in nodes and chance.random() < 0.4
        lines += [port_event(version, faulty.a)] * 8 * went_down
        troubled = {chance.choice(self.fabric.cables).a for _ in range(chance.choice(_UNRELATED))}
        troubled |= {faulty.b} if chance.random() < 0.5 else set()
        chance.shuffle(lines)
        prefix = chance.choice(PREFIXES)
        decidable = self._singles_out(faulty, failed, troubled, went_down, version >= (18 if roce else 22), version)
        return Trial([prefix + line for line in lines], faulty, troubled, decidable)

    def _singles_out(self, faulty, failed, troubled, went_down, names_nics, version):
        """No other cable can be on all the failed connections.

        Or at most a tenth of the site's can, and it alone in the site had trouble in that hour.
        """
        if went_down:
            suspects = {faulty} if version >= 20 else {c for c in self.fabric.cables if c.a.device == faulty.a.device}
        else:
            possible = []
            for a, b in failed:
                rails = [a.port] if names_nics else [f"rail{rail}" for rail in range(8)]
                possible.append(set().union(*(self.path(End(a.device, r), End(b.device, r), list) for r in rails)))
            suspects = set.intersection(*possible)
        narrowed = faulty in suspects and len(suspects) <= len(self.fabric.cables) / 10
        return suspects == {faulty} or (narrowed and troubled == {faulty.b})
