"""Rulesets are followed as the kernel follows them: real nft, and a real connection in a namespace of our own."""

import json
import random
import sys

import pytest

from fabricops.hosts.ip.parse import parse_prefix
from fabricops.jobs.firewall import ACCEPT, Packet, fates
from tests.support.hosts import in_own_network
from tests.support.tools import require

PACKET = Packet("lo", parse_prefix("127.0.0.2"), parse_prefix("127.0.0.1"), 40000)
TESTS = (
    *("", 'iifname "l*"', 'iifname != "lo"', 'iifname "eth0"', "iif lo", "ct state new", "ct state invalid,related"),
    *("tcp dport 22", "tcp dport { 22, 30000-50000 }", "tcp dport > 1023", "udp dport 40000", "th dport != 40000"),
    *("ip saddr 127.0.0.0/24", "ip saddr @peers", "ip saddr != @peers", "ip daddr 192.0.2.0/24", "ip6 saddr ::1"),
    *("meta l4proto { icmp, udp }", "ip protocol tcp", "meta nfproto ipv6", "ct status dnat", "counter"),
)
VERDICTS = ("accept", "drop", "reject", "return", "continue", "ct state vmap { invalid : accept, new : drop }")
TRY_EACH = """
import json, socket, subprocess, sys
subprocess.run("ip link set lo up".split(), check=True)
with socket.create_server(("127.0.0.1", 40000), backlog=999):
    for ruleset in json.load(sys.stdin):
        subprocess.run(["nft", "-f", "-"], input=f"flush ruleset\\n{ruleset}", text=True, check=True)
        listed = subprocess.run("nft --json list ruleset".split(), capture_output=True, text=True, check=True).stdout
        with socket.socket() as client:
            client.bind(("127.0.0.2", 0))
            client.setblocking(False)
            client.connect_ex(("127.0.0.1", 40000))
            seen = subprocess.run("nft list counter inet seen syn".split(), capture_output=True, text=True).stdout
        print(json.dumps([listed, "packets 0 " not in seen]))
"""
# It counts the connection's first packet once all other chains have let it through.
WITNESS = """table inet seen {
    counter syn { }
    chain last { type filter hook input priority 500; tcp dport 40000 tcp flags syn counter name syn; }
}
"""


def table(chance, family):
    def rules(*jumps):
        tests = [test for test in TESTS if family == "inet" or ("6" not in test and "nfproto" not in test)]
        return "\n".join(
            f"{chance.choice(tests)} {chance.choice([*VERDICTS, *jumps])}" for _ in range(chance.randrange(5))
        )

    return f"""table {family} own {{
        set peers {{ type ipv4_addr; flags interval; elements = {{ 192.0.2.0/24, 127.0.0.2-127.0.0.9 }}; }}
        chain zone {{\n{rules()}\n}}
        chain input {{
            type filter hook input priority 0; policy {chance.choice(["accept", "accept", "drop"])};
            {rules("jump zone", "jump zone", "goto zone")}
        }}
    }}\n"""


def tried(rulesets):
    require("nft")
    lines = in_own_network([sys.executable, "-c", TRY_EACH], json.dumps([each + WITNESS for each in rulesets]))
    return [json.loads(line) for line in lines.splitlines()]


def test_the_kernel_lets_in_the_same_connections():
    chance = random.Random(9)
    rulesets = [table(chance, "inet") + table(chance, "ip") * (number % 3 == 0) for number in range(60)]
    results = tried(rulesets)
    for ruleset, (listed, let_in) in zip(rulesets, results, strict=True):
        ours = fates(listed, PACKET)
        assert ours == {ACCEPT} if let_in else ACCEPT not in ours, ruleset
    assert 15 < sum(let_in for _, let_in in results) < 45


@pytest.mark.parametrize("rule", ["meta mark 7 accept", "tcp flags syn accept", "limit rate 5/second accept"])
def test_a_rule_that_cannot_be_followed_leaves_both_ways_open(rule):
    [(listed, _)] = tried(
        [f"table inet own {{\nchain input {{ type filter hook input priority 0; policy drop;\n{rule}\n}}\n}}\n"]
    )
    assert fates(listed, PACKET) == {ACCEPT, "the policy of input in table inet own"}
