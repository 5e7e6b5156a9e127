"""The routed lab: real FRR, netplan and NetworkManager, with pings as the judge of what pre-flight says."""

import itertools
import json
import random
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from fabricops.lab import injection
from fabricops.lab.switches.emulator import SECRET
from fabricops.model.hostlist import expand
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab, wait_for
from tests.support.sites import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.lab, pytest.mark.timeout(1800)]

NODES = ["gpu001", "gpu002", "gpu003", "gpu004"]
ONE_OF_EACH = NODES[:2]  # netplan, then NetworkManager
NAMED_BY = {
    "bgp-session-shut": "bgp.session",
    "bgp-as-duplicate": "bgp.as-number",
    "bgp-one-path": "bgp.multipath",
    "next-hop-missing": "route.next-hops",
    "rail-gateway-wrong": "address.planned",
    "rail-rule-missing": "address.planned",
}


def run(lab, *arguments):
    return fabricops(*arguments, "--site", lab.folder, "--timeout", "300", "--format", "json", timeout=900)


def silent_pairs(lab, nodes=NODES):
    """The pairs of nodes between which some full-size ping is lost. Like RDMA, each is bound to its NIC and address."""
    ports = {node: list(lab.state(node)["ports"].values()) for node in NODES}

    def from_node(node):
        lines = []
        for own, other in itertools.product(ports[node], set(NODES) - {node}):
            for far in ports[other]:
                source, to = (port["addresses"][0].partition("/")[0] for port in (own, far))
                ping = f"ping -q -M do -s 8972 -c1 -i0.5 -w3 -I {own['netdev']} -I {source} {to}"
                lines.append(f"({ping} >/dev/null 2>&1 || echo {other}) &")
        return {frozenset((node, other)) for other in lab.must(node, "\n".join([*lines, "wait"])).split()}

    with ThreadPoolExecutor(4) as pool:
        return set().union(*pool.map(from_node, nodes))


def network_of(lab, node):
    """Without metrics, which NetworkManager chooses anew each time."""
    shown = lab.must(node, "ip -4 -brief address; ip rule; ip -4 route show table all")
    listed = re.sub(r"metric \d+", "", shown).splitlines()
    return sorted(listed), lab.must(node, "cat /etc/netplan/* /etc/NetworkManager/system-connections/* || true")


@pytest.fixture(scope="module")
def lab():
    with running_lab("routed", "routed") as lab:
        assert len(silent_pairs(lab)) == 6
        applied = run(lab, "apply", "--yes", "--allow", "brief", "--assume-idle")
        assert applied.status == 0, applied.stdout + applied.stderr
        yield lab


def test_hosts_go_from_no_addresses_to_reachable_and_stay_so_after_a_reboot(lab):
    assert lab.path("gpu001", "/etc/netplan/90-fabricops-rail1.yaml").exists()
    assert lab.path("gpu002", "/etc/NetworkManager/system-connections/fabricops-rail1.nmconnection").exists()
    assert silent_pairs(lab) == set()
    for node in ONE_OF_EACH:
        lab.reboot(node)
    wait_for("the rails to come back", lambda: not silent_pairs(lab, ONE_OF_EACH))
    assert run(lab, "drift").findings() == []


def test_no_bgp_password_reaches_a_snapshot(lab, tmp_path):
    assert fabricops("collect", "--site", lab.folder, "--timeout", "300", "--output", tmp_path / "all.json").status == 0
    text = (tmp_path / "all.json").read_text()
    assert ("router bgp 42" in text, SECRET in text) == (True, False)


def test_trace_takes_the_real_next_hops(lab):
    with faulted(lab, "next-hop-missing", "leaf01:swp5"):
        trace = run(lab, "trace", "gpu001:rail0", "gpu003:rail0").json["trace"]
    assert (trace["paths"], trace["routed_paths"]) == (8, 6)
    assert sorted(trace["next_hops"][0]["ports"]) == ["swp6", "swp7", "swp8"]


@pytest.mark.parametrize("seed", range(3))
def test_the_fit_nodes_are_those_between_which_packets_arrive(lab, seed):
    chance, faults = random.Random(seed), injection.known_faults()
    names = list(NAMED_BY)[seed::3]
    try:
        targets = {}
        for name in names:
            kind = faults[name].target
            targets[name] = chance.sample(kind.choices(lab, ["roce"]), kind.count)
            injection.inject(lab, name, ",".join(targets[name]))
        silent, result = silent_pairs(lab), run(lab, "preflight")
    finally:
        injection.heal(lab)
    for name, parts in targets.items():
        subjects = {subject for check, subject in result.findings() if check == NAMED_BY[name]}
        assert subjects & {*parts, *(part.partition(":")[0] for part in parts if "hop" in name)}, result.stdout
    fit = set(expand(result.json["fit"])) if result.json["fit"] else set()
    assert not any(pair <= fit for pair in silent), result.stdout
    thin = {n for each in result.json["findings"] if each["check"] == "path.capacity" for n in expand(each["affects"])}
    for node in set(NODES) - fit - thin:
        assert any(node in pair and pair <= {*fit, *thin, node} for pair in silent), result.stdout


def test_a_wrong_address_undoes_itself_and_no_login_drops(lab):
    intent = lab.folder / "intent" / "site.yml"
    right, before = intent.read_text(), {node: network_of(lab, node) for node in ONE_OF_EACH}
    ssh = ["ssh", "-F", lab.private / "ssh" / "config"]
    watch = "echo ready; timeout 800 ip monitor address route link dev mgmt0 & cat; kill $!"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    logins = [subprocess.Popen([*ssh, node, f"sh -c {shlex.quote(watch)}"], **pipes) for node in ONE_OF_EACH]
    assert [login.stdout.readline() for login in logins] == ["ready\n"] * 2
    try:
        intent.write_text(right.replace("198.18.0.1/31", "198.18.0.101/31"))
        options = ("--yes", "--only", "addresses", "--allow", "disruptive", "--assume-idle", "--nodes", "gpu[001-002]")
        result = run(lab, "apply", *options)
    finally:
        intent.write_text(right)
        said = [login.communicate("still here\n")[0] for login in logins]
    assert (result.status, json.dumps(result.json).count("did not answer") >= 2) == (1, True), result.stdout
    assert [[line for line in each.splitlines() if "mgmt0" in line or "here" in line] for each in said] == [
        ["still here"]
    ] * 2
    wait_for("the earlier addresses", lambda: {node: network_of(lab, node) for node in ONE_OF_EACH} == before, 30)
    assert silent_pairs(lab) == set()


def test_the_role_in_check_mode_tells_the_truth_and_changes_nothing(lab, tmp_path):
    assert fabricops("render", "--site", lab.folder, "--output", tmp_path).status == 0
    (tmp_path / "hosts.yml").write_text((lab.folder / "hosts.yml").read_text())

    def changed(*options):
        play = [REPOSITORY / "playbooks/hosts.yml", "--tags=addresses", "--limit=gpu001,gpu002", *options]
        argv = ["ansible-playbook", "-i", tmp_path / "hosts.yml", *play]
        done = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stdout + done.stderr
        return re.findall(r"(gpu\d+)\s+: ok=\d+\s+changed=1", done.stdout)

    file = lab.path("gpu001", "/etc/netplan/90-fabricops-rail0.yaml")
    file.unlink()
    assert (changed("--check"), file.exists()) == (["gpu001"], False)
    assert (changed(), file.exists()) == (["gpu001"], True)
    assert changed("--check") == []
