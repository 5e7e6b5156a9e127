"""The roles run against a copy of the lab's root tree, and two hosts under Slurm boot from the result."""

import json
import os
import subprocess

import pytest

from fabricops.lab.roottree import cached_tree, root_tree
from tests.support.cli import fabricops
from tests.support.lab import faulted, require_level, running_lab
from tests.support.role_code import ROLES
from tests.support.sites import write_tree
from tests.support.slurm import wait_for_slurm

pytestmark = [pytest.mark.slow, pytest.mark.lab]

SITE = """version: 1
fabrics:
  compute: {kind: roce, rate_gbps: 400, mtu: 9000, qos: {mode: lossless, dscp: 26, priority: 3}}
node_types:
  gpu:
    image: compute
    driver: {stack: inbox, modules: {rdma_ucm: {}}, open_files: 65536}
    firmware: {settings: {SRIOV_EN: true}}
    nics: {rail0: {pci: "0000:18:00.0", fabric: compute, rail: 0}}
nodes: {"n[1-2]": {type: gpu}}
waivers: [{check: "pcie.*", subject: "n1:rail0", reason: a riser is on order, expires: "2999-01-01"}]
rollout: {scheduler: slurm, controller: ctl, node_check: {deadline_s: 40}}
"""
# The machine that holds the image: namespaces of our own, in which only the scratch folder can be written.
HOLDER = """set -e
mount --bind "$0" "$0"
mount -o remount,bind,ro /
echo holder > /proc/sys/kernel/hostname
echo 0 > /proc/sys/net/ipv4/ip_forward
set +e; "$@"; status=$?
echo holder: $(uname -n; cat /proc/sys/net/ipv4/ip_forward; ip -o link | grep -c v0; cat /proc/*/comm | grep -c sleep)
exit $status
"""
NAMESPACES = ("unshare", "--mount", "--net", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "--mount-proc")


class Image:
    """It lies where a lab looks for its root tree, in a cache of its own."""

    def __init__(self, scratch):
        self.scratch, tree = scratch, root_tree()
        self.cache = scratch / "cache"
        self.root = self.cache / tree.folder.name / "root"
        self.root.parent.mkdir(parents=True)
        subprocess.run(["cp", "--archive", tree.root, self.root], check=True)
        for path in (tree.unpacked, tree.preload):
            (self.root.parent / path.name).symlink_to(path)
        self.site = write_tree(scratch / "site", {"intent/site.yml": SITE})
        assert fabricops("render", "--site", self.site, "--output", scratch / "rendered").status == 0

    def play(self, *flags, playbook=ROLES.parent / "image.yml", inventory="rendered/images/compute.yml"):
        command = ["ansible-playbook", "-i", inventory, playbook, "-e", f"image_root={self.root}", *flags]
        settings = {"ANSIBLE_PIPELINING": "1", "ANSIBLE_NOCOLOR": "1"}
        settings["ANSIBLE_CONNECTION_PLUGINS"] = str(ROLES.parent / "connection_plugins")
        environment = os.environ | settings | dict.fromkeys(("HOME", "TMPDIR"), str(self.scratch))
        held = [*NAMESPACES, "sh", "-c", HOLDER, self.scratch, *command]
        done = subprocess.run(held, cwd=self.scratch, env=environment, input="", capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    require_level("full")
    image = Image(tmp_path_factory.mktemp("image"))
    try:
        status, said = image.play()
        assert status == 0, said
        yield image
    finally:
        subprocess.run(["rm", "-rf", "--one-file-system", image.cache], check=True)


def test_a_second_run_changes_nothing_and_no_state_is_in_the_image(image):
    status, said = image.play()
    assert (status, " changed=0 " in said) == (0, True), said
    assert [*(image.root / "var/lib/fabricops").iterdir(), *(image.root / "tmp").iterdir()] == []


def test_what_a_packages_script_does_by_habit_stays_in_the_image(image):
    habits = [
        "sysctl -w net.ipv4.ip_forward=1",
        "hostname renamed",
        "ip link add v0 type veth peer name v1",
        "setsid sleep 600 >/dev/null 2>&1 & true",
        "echo seen: $(ls /sys /run/systemd /dev/infiniband 2>/dev/null | grep -vc :) $(uname -n)",
    ]
    tasks = [{"raw": "; ".join(habits), "register": "ran"}, {"debug": {"var": "ran.stdout"}}]
    write_tree(image.scratch, {"habits.yml": json.dumps([{"hosts": "all", "gather_facts": False, "tasks": tasks}])})
    status, said = image.play(playbook="habits.yml")
    assert (status, "seen: 0 holder" in said, "holder: holder 0 0 0\n" in said) == (0, True, True), said


@pytest.mark.parametrize(
    ("flags", "inventory", "refusal"),
    [
        (("-e", "image_root=/"), "rendered/images/compute.yml", "its etc is this machine's own"),
        (("-e", "image_root=site"), "rendered/images/compute.yml", "is not the root of an image"),
        (("-e", "image_root="), "rendered/images/compute.yml", "say where the image's root is"),
        ((), "n1,", "this is no image"),
    ],
)
def test_only_an_image_is_taken(image, flags, inventory, refusal):
    status, said = image.play(*flags, inventory=inventory)
    assert (status > 0, refusal in said, " changed=0 " in said) == (True, True, True), said


@pytest.fixture(scope="module")
def lab(image):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FABRICOPS_LAB_CACHE", str(image.cache))
        assert cached_tree().root == image.root
        with running_lab(image.site, "full") as lab:
            for node in ("n1", "n2"):
                lab.must(node, "systemctl start multi-user.target")  # waits for the boot to end
            yield lab


def test_two_hosts_booted_from_one_image_each_judge_themselves(lab):
    def verdicts():
        return [lab.run(node, "fabricops-check") for node in ("n1", "n2")]

    assert [each.status for each in verdicts()] == [0, 0], verdicts()
    with faulted(lab, "pcie-link-downgraded", "n1:rail0"), faulted(lab, "pcie-link-downgraded", "n2:rail0"):
        waived, failing = verdicts()
    assert (waived.status, "waived pcie.link n1:rail0" in waived.stdout) == (0, True), waived
    assert (failing.status, "fail pcie.link n2:rail0" in failing.stdout) == (2, True), failing
    with faulted(lab, "rail-port-down", "n1:rail0"):
        assert [lab.run(node, "/usr/local/libexec/fabricops/prolog").status for node in ("n1", "n2")] == [1, 0]
        wait_for_slurm(lab, "n1's verdict", lambda: "rail0 DOWN" in lab.must("ctl", "scontrol show node n1"), 120)
    assert "rail0 DOWN" not in lab.must("ctl", "scontrol show node n2")


def test_they_have_what_intent_wants_until_it_changes_and_then_need_their_new_image(lab):
    flags = ["--site", lab.folder, "--nodes", "n[1-2]", "--format", "json"]
    plan = fabricops("plan", *flags).json
    assert [each for each in plan["changes"] if each["area"] != "firmware"] + plan["withheld"] + plan["unknown"] == []
    path = lab.folder / "intent/site.yml"
    path.write_text(path.read_text().replace("dscp: 26", "dscp: 24").replace("rdma_ucm", "ib_umad"))
    files = "cat /etc/fabricops/roce.json /etc/modules-load.d/fabricops.conf; md5sum /usr/local/sbin/fabricops-check"
    before = lab.must("n1", files)
    applied = fabricops("apply", *flags, "--only", "driver,roce,node-check", "--yes", "--allow", "disruptive")
    withheld = applied.json["withheld"]
    assert (applied.status, {each["area"] for each in withheld}) == (1, {"driver", "roce", "node-check"})
    assert all(each["reason"].startswith("it needs its new image") for each in withheld)
    assert lab.must("n1", files) == before
