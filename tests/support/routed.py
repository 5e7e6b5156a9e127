"""A routed fabric of Cumulus switches in memory, whose configurations, sessions and routes a test may spoil."""

import ipaddress
import json
import re

from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.hosts.ip.parse import parse_prefix
from fabricops.model.evidence import Output
from fabricops.switches.platform import platform_named
from fabricops.switches.recording import record_switch
from fabricops.switches.routing.recording import question_of, record_routing
from tests.support.sites import facts_of, site_from

CHECKS = ("bgp.", "route.next-hops", "route.reach", "path.vrf", "path.capacity", "address.gateway", "switch.load-")


def intent(leaves=3, spines=4, per_leaf=2, routing="routing: {protocol: bgp}"):
    hosts = "\n".join(
        f'      - hosts: {{nodes: "n[{n * per_leaf + 1}-{(n + 1) * per_leaf}]", nics: [rail0], leaf: leaf{n + 1}}}'
        for n in range(leaves)
    )
    return f"""
fabrics:
  compute:
    kind: roce
    rate_gbps: 400
    {routing}
    addresses: [{{nodes: "n[1-{leaves * per_leaf}]", nics: [rail0], first: 198.18.0.1/31}}]
    switches:
      "leaf[1-{leaves}]": {{role: leaf, platform: cumulus, ports: 256, port_name: "swp{{n}}"}}
      "spine[1-{spines}]": {{role: spine, platform: cumulus, ports: 256, port_name: "swp{{n}}"}}
    cabling:
{hosts}
      - uplinks: {{lower: "leaf[1-{leaves}]", upper: "spine[1-{spines}]", links: 1, lower_first_port: 101}}
node_types:
  gpu: {{nics: {{rail0: {{pci: "0000:18:00.0", fabric: compute, rail: 0}}}}}}
nodes:
  "n[1-{leaves * per_leaf}]": {{type: gpu}}
"""


class Switch:
    """A Session. `routes` has the ports of each prefix, and `refuses` is a pattern of commands."""

    def __init__(self, number):
        self.lines = [f"router bgp autonomous-system {number}", "router bgp enable on"]
        self.ports, self.sessions, self.routes, self.refuses, self.sent = [], {}, {}, None, []

    def run(self, command, question=None):
        self.sent.append(command)
        if self.refuses and re.search(self.refuses, command):
            return Output(1, "sudo: a password is required", "")
        if command.startswith("nv config show"):
            return Output(0, "".join(f"nv set {line}\n" for line in self.lines), "")
        if command == "nv show interface -o json":
            return Output(0, json.dumps({port: {"link": {"oper-status": "up"}} for port in self.ports}), "")
        if "vtysh" in command:
            peers = {port: {"state": state, "peerState": "OK"} for port, state in self.sessions.items()}
            return Output(0, json.dumps({"default": {"ipv4Unicast": {"peers": peers}}}), "")
        if command == "nv show vrf default router bgp neighbor -o json":
            return Output(0, json.dumps({port: {"session-state": s.lower()} for port, s in self.sessions.items()}), "")
        if found := re.fullmatch(r"ip -4 -json route show( vrf \S+)? (root|match) (\S+)", command):
            asked, listed = parse_prefix(found[3]), []
            near = (f"{found[3].partition('.')[0]}.", "0.")
            for to, ports in {} if found[1] else (each for each in self.routes.items() if each[0].startswith(near)):
                wide, narrow = (asked, parse_prefix(to))[:: 1 if found[2] == "root" else -1]
                if wide.length <= narrow.length and wide.covers(narrow):
                    hops = [{"dev": port, "flags": []} for port in ports]
                    listed.append({"dst": to, "nexthops": hops} if hops else {"dst": to, "type": "blackhole"})
            return Output(0, json.dumps(listed), "")
        return Output(1, "", "")

    def replace(self, old, new=None):
        assert any(old in line for line in self.lines)
        self.lines = [line.replace(old, new or "") for line in self.lines if new or old not in line]


class Routed(dict):
    """The switches by name, as they are when all is well."""

    def __init__(self, folder, text=None):
        self.site = site_from(folder, text or intent())
        self.fabric = fabric = self.site.fabrics["compute"]
        super().__init__(
            {name: Switch(65001 + n if "leaf" in name else 65000) for n, name in enumerate(fabric.switches)}
        )
        links = [(a, b) for a, b, *_ in fabric.cables if a.device in self]
        for end in (end for link in links for end in link):
            self[end.device].ports.append(end.port)
            self[end.device].sessions[end.port] = "Established"
            self[end.device].lines.append(f"vrf default router bgp neighbor {end.port} remote-as external")
        ways = {name: list(switch.ports) for name, switch in self.items()}
        down = {(b.device, a.device): [b.port] for a, b in links}
        for nic, port, *_ in (cable for cable in fabric.cables if cable.a.device not in self):
            planned = fabric.addresses[nic]
            network = str(ipaddress.ip_interface(planned.address).network)
            self[port.device].ports.append(port.port)
            self[port.device].lines.append(f"interface {port.port} ip address {planned.gateway}/31")
            for name, switch in self.items():
                switch.routes[network] = (
                    [port.port] if name == port.device else down.get((name, port.device), ways[name])
                )

    def records(self):
        found, platform, question = {}, platform_named("cumulus"), question_of(self.site, self.fabric)
        for name, switch in self.items():
            found[name] = record_switch(switch, platform)
            record_routing(switch, platform, found[name], switch.ports, question)
        return found

    def report(self, purpose="drift", records=None, **selection):
        checks = [each for each in built_in_checks() if each.id.startswith(CHECKS)]
        return judge(facts_of(self.site, records or self.records(), purpose=purpose, **selection), checks=checks)

    def said(self, *arguments, **options):
        return [(f.check, str(f.status), str(f.subject)) for f in self.report(*arguments, **options).findings]

    def held_back(self):
        return sorted({node for each in self.report("preflight").findings if each.blocks for node in each.affects})
