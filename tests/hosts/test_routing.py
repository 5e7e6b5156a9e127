"""Routes are followed as the kernel follows them: random tables and rules, against real `ip route get`."""

import json
import random

import pytest

from fabricops.hosts.ip import reads as read
from fabricops.hosts.ip.parse import parse_interfaces, parse_prefix, stacked_on
from fabricops.hosts.ip.routing import Sender, parse_routes, parse_rules
from fabricops.model.evidence import Inapplicable
from tests.support.hosts import in_own_network
from tests.support.tools import require

RAILS = {"r0": "198.18.0.1", "r1": "198.18.0.2", "r2": "198.18.2.1"}
PEERS = ("198.18.0.77", "198.18.2.77", "198.18.9.77", "203.0.113.77")
PREFIXES = ("default", "198.18.0.0/16", "198.18.0.0/24", "198.18.2.0/24", "198.18.9.0/24", "198.18.0.64/26")
SELECTORS = (
    *(f"from {address}" for address in RAILS.values()),
    *("from 198.18.0.0/24", "not from 198.18.0.1", "to 198.18.9.0/24", "from 198.18.0.2 to 198.18.0.0/16"),
    *("oif r1", "iif lo", "iif r0", "fwmark 7", "not fwmark 7", "from all"),
)
ACTIONS = (*(f"lookup {table}" for table in (100, 101, 102) * 3), "prohibit", "nop", "goto 32766")
ACTIONS += ("lookup main suppress_prefixlength 0",)


def random_host(chance):
    lines = []
    for name, address in RAILS.items():
        lines += [f"link add {name} type veth peer name far-{name}", f"address add {address}/24 dev {name}"]
        lines += [f"link set {name} up", f"link set far-{name} up"]
    for metric in range(1, chance.randrange(14)):
        name, to = chance.choice(list(RAILS)), chance.choice(PREFIXES)
        ways = [f"{to} dev {name}", *[f"{to} via {RAILS[name].rpartition('.')[0]}.254 dev {name}"] * 5]
        route = chance.choice([*ways, f"throw {to}", f"unreachable {to}"])
        lines.append(f"route add {route} table {chance.choice([100, 101, 102, 'main'])} metric {metric}")
    for priority in range(1, chance.randrange(7)):
        lines.append(f"rule add {chance.choice(SELECTORS)} priority {priority} {chance.choice(ACTIONS)}")
    return lines


@pytest.mark.parametrize("seed", range(25))
def test_the_kernel_chooses_the_same_route(seed):
    require("ip")
    questions = [(name, peer, bound) for name in RAILS for peer in PEERS for bound in (False, True)]
    setup = random_host(random.Random(seed))
    # Unbound, the kernel does not try rules on the interface, which RDMA always names.
    questions = [each for each in questions if each[2] or not any("oif" in line for line in setup)]
    asked = [
        f"ip -json route get fibmatch {to} from {RAILS[name]} {f'oif {name}' * bound}" for name, to, bound in questions
    ]
    script = ["ip -batch - || exit", *map(" ".join, (read.rules_command(4), read.routes_command(4)))]
    script += [f"{line} 2>/dev/null || echo '[null]'" for line in asked]
    rules, routes, *answers = in_own_network(["sh", "-c", "\n".join(script)], "\n".join(setup) + "\n").splitlines()
    tables = parse_routes(read._abridged(read._route, routes), 4)
    for (name, peer, bound), answer in zip(questions, answers, strict=True):
        sender = Sender(parse_rules(rules, 4), tables, parse_prefix(RAILS[name]), name, None)
        ours, [theirs] = sender.route(parse_prefix(peer), bound=bound), json.loads(answer)
        assert (ours and ours.hops) == (theirs and ((theirs["dev"], theirs.get("gateway")),)), (
            name,
            peer,
            bound,
            setup,
        )


def test_real_addresses_are_found_above_their_nic():
    require("ip")
    setup = "link add r0 type veth peer name r1\nlink add name up0 type bridge\nlink set r0 master up0\n"
    setup += "address add 198.18.0.1/31 dev up0\naddress add 2001:db8::1/64 dev r1\n"
    text = in_own_network(["sh", "-c", f"ip -batch - && {' '.join(read.INTERFACES)}"], setup)
    interfaces = parse_interfaces(read._abridged(read._interface, text))
    assert interfaces == parse_interfaces(text)
    above = {
        name: [str(one) for each in stacked_on(interfaces, name) for one in each.addresses] for name in ("r0", "r1")
    }
    assert above == {"r0": ["198.18.0.1/31"], "r1": ["2001:db8::1/64"]}


def sender(rules, routes, vrf_table=None):
    rules = [{"priority": number, "src": "all", **rule} for number, rule in enumerate(rules)]
    return Sender(
        parse_rules(json.dumps(rules), 4),
        parse_routes(json.dumps(routes), 4),
        parse_prefix("198.18.0.1"),
        "r0",
        vrf_table,
    )


def test_a_rail_in_a_vrf_uses_the_table_of_the_vrf():
    rules = [{"l3mdev": None}, {"table": "main"}]
    routes = [{"dst": "default", "dev": "mgmt0"}, {"dst": "default", "dev": "r0", "table": "7"}]
    peer = parse_prefix("198.18.9.1")
    assert str(sender(rules, routes, "7").route(peer, bound=False)) == "default dev r0"
    assert str(sender(rules, routes).route(peer, bound=False)) == "default dev mgmt0"


def test_a_rule_that_cannot_be_followed_gives_no_verdict():
    with pytest.raises(Inapplicable, match="tos"):
        sender([{"tos": "0x68", "table": "main"}], [{"dst": "default", "dev": "r0"}]).route(
            parse_prefix("198.18.9.1"), bound=True
        )
