"""Each platform's configuration and replies. The samples are written for these tests, after the form of real ones."""

import json
import shutil

import pytest

from fabricops.adopt.saved import snapshot_of_files
from fabricops.engine.judge import judge
from fabricops.engine.scope import select
from fabricops.intent.site import load_site
from fabricops.model.facts import Facts
from fabricops.switches.platform import platform_named
from fabricops.switches.reading import Configuration
from fabricops.switches.routing.balancing import BalancingGoal
from fabricops.switches.routing.reading import setup_of
from fabricops.switches.routing.support import support_of

SECRET = "s3cretWord"
FRR = f"""router bgp 65101
 neighbor UP peer-group
 neighbor UP remote-as 65000
 neighbor UP password {SECRET}
 neighbor 198.19.0.0 peer-group UP
 neighbor Ethernet4 interface peer-group UP
 neighbor Ethernet4 shutdown
 address-family ipv4 unicast
  maximum-paths 8
"""
# Port 1 is routed in the VRF red, 2 is in VLAN 10, 3 has a numbered peer, and 4 an unnumbered one that is shut.
CONFIGURATIONS = {
    "eos": f"""interface Ethernet1
   vrf red
   ip address 198.18.0.0/31
interface Ethernet2
   switchport access vlan 10
interface Ethernet3
   ip address 198.19.0.1/31
interface Vlan10
   ip address virtual 198.18.1.1/24
ip hardware fib load-balance distribution dynamic
router bgp 65101
   maximum-paths 8 ecmp 8
   neighbor UP peer group
   neighbor UP remote-as 65000
   neighbor UP password 7 {SECRET}
   neighbor 198.19.0.0 peer group UP
   neighbor OFF peer group
   neighbor OFF shutdown
   neighbor interface Et4-5 peer-group OFF remote-as 65000
""",
    "nxos": f"""hardware profile dlb
  dlb-interface Eth1/3-4
  mode flowlet
interface Ethernet1/1
  vrf member red
  ip address 198.18.0.0/31
interface Ethernet1/2
  switchport access vlan 10
interface Ethernet1/3
  ip address 198.19.0.1/31
interface Vlan10
  ip address 198.18.1.1/24
router bgp 65101
  address-family ipv4 unicast
    maximum-paths 8
  template peer UP
    remote-as 65000
    password 3 {SECRET}
  neighbor 198.19.0.0
    inherit peer UP
  neighbor Ethernet1/4
    inherit peer UP
    shutdown
""",
    "junos": f"""set chassis maximum-ecmp 8
set interfaces et-0/0/1 unit 0 family inet address 198.18.0.0/31
set interfaces et-0/0/2 unit 0 family ethernet-switching vlan members ten
set interfaces et-0/0/3 unit 0 family inet address 198.19.0.1/31
set interfaces irb unit 7 family inet address 198.18.1.1/24
set vlans ten vlan-id 10
set vlans ten l3-interface irb.7
set routing-instances red interface et-0/0/1.0
set routing-options autonomous-system 65101
set routing-options forwarding-table export SPREAD
set policy-options policy-statement SPREAD then load-balance per-packet
set forwarding-options enhanced-hash-key ecmp-dlb flowlet inactivity-interval 64
set protocols bgp multipath
set protocols bgp group UP peer-as 65000
set protocols bgp group UP neighbor 198.19.0.0 authentication-key "{SECRET}"
set protocols bgp group OFF shutdown
set protocols bgp group OFF dynamic-neighbor AUTO peer-auto-discovery interface et-0/0/4.0
""",
    "cumulus": f"""- set:
    interface:
      swp1: {{ipv4: {{address: {{198.18.0.0/31: {{}}}}}}, vrf: red}}
      swp2: {{bridge: {{domain: {{br_default: {{access: 10}}}}}}}}
      swp3: {{ip: {{address: {{198.19.0.1/31: {{}}}}}}}}
      swp3-4: {{router: {{adaptive-routing: {{enable: on}}}}}}
      vlan10: {{ip: {{address: {{198.18.1.1/24: {{}}}}}}, vlan: 10}}
    router: {{bgp: {{autonomous-system: 65101}}, adaptive-routing: {{state: enabled}}}}
    vrf:
      default:
        router:
          bgp:
            address-family: {{ipv4-unicast: {{multipaths: {{ebgp: 8}}}}}}
            peer-group: {{UP: {{remote-as: 65000, password: {SECRET}}}}}
            neighbor: {{198.19.0.0: {{peer-group: UP}}, swp4: {{peer-group: UP, shutdown: on}}}}
""",
    "sonic": json.dumps(
        {
            "PORT": {"Ethernet1": {}},
            "INTERFACE": {
                "Ethernet1": {"vrf_name": "red"},
                "Ethernet1|198.18.0.0/31": {},
                "Ethernet3|198.19.0.1/31": {},
            },
            "VLAN_INTERFACE": {"Vlan10|198.18.1.1/24": {}},
            "VLAN_MEMBER": {"Vlan10|Ethernet2": {}},
            "BGP_NEIGHBOR": {"198.19.0.0": {"asn": "65000", "auth_password": SECRET}},
            "ARS_PROFILE": {"default": {}},
            "bgpraw": FRR,
        }
    ),
}
PORTS = {"eos": "Ethernet", "nxos": "Ethernet1/", "junos": "et-0/0/", "cumulus": "swp", "sonic": "Ethernet"}


@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_what_is_kept_of_a_configuration_has_its_routing_and_no_password(name):
    platform, port = platform_named(name), PORTS[name]
    tree = platform.parse(CONFIGURATIONS[name])
    kept = platform.unparse(tree)
    assert SECRET not in kept
    assert platform.parse(kept) == tree
    setup = setup_of(Configuration.of(platform, kept))
    assert [(str(each.addresses[0]), each.vrf) for each in setup.above(f"{port}1")] == [("198.18.0.0/31", "red")]
    assert [(str(each.addresses[0]), each.vlan) for each in setup.above(f"{port}2")] == [("198.18.1.1/24", 10)]
    [numbered], [unnumbered] = setup.peers_on(f"{port}3"), setup.peers_on(f"{port}4")
    assert (numbered.remote_as, numbered.local_as, numbered.shut, numbered.paths) == (65000, 65101, False, 8)
    assert unnumbered.shut
    assert setup.peers_on(f"{port}1") == []
    assert setup.ports_of("198.19.0.0") == [f"{port}3"]
    assert setup.load_balancing == ("adaptive" if name == "cumulus" else "dynamic")
    if support_of(platform).balance:
        plain = BalancingGoal("ecmp", [f"{port}3"]).edited(Configuration(platform, tree))
        assert setup_of(Configuration(platform, plain)).load_balancing == "ecmp"


def cell(**values):
    return {key.replace("_", "-"): [{"data": value}] for key, value in values.items()}


def table(name, *rows):
    return {f"TABLE_{name}": {f"ROW_{name}": rows[0] if len(rows) == 1 else list(rows)}}


def nxos_route(to, *paths):
    return {"ipprefix": to, **table("path", *({"ubest": "true", **path} for path in paths))}


def junos_route(to, protocol, *ports):
    entry = {**cell(active_tag="*", protocol_name=protocol), "nh": [cell(via=port) for port in ports]}
    return {**cell(rt_destination=to), "rt-entry": [{"active-tag": [{}]}, entry]}


EOS_ROUTES = {
    "198.18.0.2/31": {"routeAction": "forward", "vias": [{"interface": "Ethernet3", "nexthopAddr": "198.19.0.0"}]},
    "198.18.0.4/31": {"routeAction": "forward", "vias": [{"vtepAddr": "192.0.2.1", "vni": 9}]},
    "198.18.0.6/31": {"routeAction": "drop", "vias": []},
    "198.18.0.8/31": {"routeAction": "forward", "hardwareProgrammed": False, "vias": [{"interface": "Ethernet3"}]},
}
NXOS_ROUTES = (
    nxos_route("198.18.0.2/31", {"ipnexthop": "198.19.0.0"}, {"ifname": "Eth1/9", "ubest": "false"}),
    nxos_route("198.18.0.4/31", {"ipnexthop": "192.0.2.1", "nexthop-vrf-name": "default"}),
    nxos_route("198.18.0.6/31", {"ifname": "Null0"}),
)
JUNOS_ROUTES = [
    junos_route("198.18.0.2/31", "BGP", "et-0/0/3.0"),
    junos_route("198.18.0.4/31", "EVPN", "et-0/0/3.0"),
    junos_route("198.18.0.6/31", "Static"),
]
REPLIES = {
    "eos": (
        {"vrfs": {"default": {"peers": {"198.19.0.0": {"peerState": "Idle"}}}}},
        {"vrfs": {"red": {"routes": EOS_ROUTES}}},
    ),
    "nxos": (
        table("vrf", table("af", table("saf", table("neighbor", {"neighborid": "198.19.0.0", "state": "Idle"})), {})),
        table("vrf", table("addrf", table("prefix", *NXOS_ROUTES))),
    ),
    "junos": (
        {"bgp-information": [{"bgp-peer": [cell(peer_address="198.19.0.0", peer_state="Idle")]}]},
        {"route-information": [{"route-table": [{**cell(table_name="red.inet.0"), "rt": JUNOS_ROUTES}]}]},
    ),
}


@pytest.mark.parametrize("name", REPLIES)
def test_replies_of_the_platforms_without_frr(name):
    platform = platform_named(name)
    support, (sessions, routes) = support_of(platform), map(json.dumps, REPLIES[name])
    assert support.sessions(lambda command: sessions) == {"198.19.0.0": "Idle"}
    found = dict(support.routes(lambda command: routes, "red", "198.18.0.0/24"))
    [hop] = found.pop("198.18.0.2/31")
    assert setup_of(Configuration.of(platform, CONFIGURATIONS[name])).ports_of(hop) == [f"{PORTS[name]}3"]
    assert found == {"198.18.0.4/31": ("tunnel",), "198.18.0.6/31": ()}


@pytest.mark.parametrize("release", ["8.4.4", "10.3"])
def test_real_replies_of_frr_and_the_kernel(corpus, release):
    support, folder = support_of(platform_named("sonic")), f"components/frr/{release}"
    summary = '{"default": ' + (corpus / f"{folder}/leaf1-bgp-summary-uplink-down.json").read_text() + "}"
    assert support.sessions(lambda command: summary) == {"swp31": "Idle", "swp32": "Established"}
    routes = dict(
        support.routes(
            lambda command: (corpus / f"{folder}/leaf1-kernel-route.json").read_text(), "default", "0.0.0.0/0"
        )
    )
    assert (sorted(routes["198.18.2.0/31"]), routes["198.18.1.0/31"]) == (["swp31", "swp32"], ("swp1",))


@pytest.mark.parametrize(
    ("block", "check"),
    [
        (None, None),
        ("bgp {", "bgp.session"),
        ("multipath", "bgp.multipath"),
        ("forwarding-table {", "bgp.multipath"),
        ("ecmp-dlb {", "switch.load-balancing"),
    ],
)
@pytest.mark.parametrize("role", ["leaf", "spine"])
def test_junipers_design_with_one_part_deactivated(tmp_path, corpus, role, block, check):
    for each in ("leaf", "spine"):
        text = (corpus / f"switches/junos/qfx5240_{each}.conf").read_text()
        spoilt = text.replace(f" {block}", f" inactive: {block}") if block and each == role else text
        (tmp_path / "saved").mkdir(exist_ok=True)
        (tmp_path / "saved" / f"{each}1_qfx5240.conf").write_text(spoilt)
    (tmp_path / "intent").mkdir()
    shutil.copy(corpus.parent / "cases/juniper-design.yml", tmp_path / "intent")
    (tmp_path / "intent/routing.yml").write_text("version: 1\nfabrics: {backend: {routing: {load_balancing: dynamic}}}")
    site = load_site(tmp_path)
    snapshot = snapshot_of_files(site, [tmp_path / "saved"], None, print)
    report = judge(Facts(site, select(site), snapshot))
    assert [(each.check, str(each.subject)) for each in report.findings] == [(check, f"{role}1")] * bool(check)
