"""The firmware role's module against the emulated tools of a host that is a folder, and what the checks then say."""

import glob
import os
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fabricops.deploy.area import DevicesFailed, Readback
from fabricops.deploy.areas.firmware import FirmwareArea
from fabricops.engine.plan import plan
from fabricops.lab.firmware import burns, write_image
from fabricops.model.facts import Facts
from fabricops.model.snapshot import Snapshot
from tests.support.host_site import INFINIBAND, intent
from tests.support.hosts import read_lab_host, scope_of, verdicts
from tests.support.role_code import Module, load
from tests.support.sites import write_tree

PSID, OLD, NEW = "MT_0000000223", "20.37.1014", "20.39.1002"
CARD = "0000:18:00"
FIRMWARE = f"""
firmware:
  boards: {{{PSID}: {{version: "{NEW}", image: fw.bin, sha256: "{"0" * 64}"}}}}
  settings: {{NUM_OF_VFS: 8}}
"""


class Bench:
    def __init__(self, lab, images):
        self.lab, self.images, root = lab, images, str(lab.machine("n1").root)
        self.code = code = load("firmware", "library/nic_firmware.py")
        read = code.text_of

        def inside(path):
            return root + path if path.startswith(("/sys", "/proc")) else path

        code.ATTEMPTS = root + code.ATTEMPTS
        os.makedirs(os.path.dirname(code.ATTEMPTS))
        code.text_of = lambda path: read(inside(path))
        code.glob = SimpleNamespace(glob=lambda pattern: glob.glob(inside(pattern)))
        rooted = {"exists": lambda p: os.path.exists(inside(p)), "realpath": lambda p: os.path.realpath(inside(p))}
        code.os = SimpleNamespace(**{**vars(os), "path": SimpleNamespace(**{**vars(os.path), **rooted})})

    def converge(self, *, image=(PSID, NEW), settings=None, reset=False, check_mode=False, damage=str, **board):
        path = self.images / PSID / "fw.bin"
        write_image(path, *image)
        path.write_text(damage(path.read_text()))
        checksum = self.code.hashlib.sha256(path.read_bytes()).hexdigest()
        boards = {PSID: {"version": NEW, "image": "fw.bin", "sha256": checksum, **board}}
        cards = [{"pci": f"{CARD}.0", "settings": settings or {}}] * 2
        wanted = {"cards": cards, "boards": boards, "images": str(self.images), "reset": reset}
        self.module = Module(self.lab.machine("n1").tools, check_mode, **wanted)
        return self.code.converge(self.module)

    @property
    def card(self):
        return self.lab.state("n1")["cards"][CARD]

    def findings(self):
        found = verdicts(self.lab.site, {"n1": read_lab_host(self.lab, "n1")})
        return {f.item: f for f in found if f.check.startswith("firmware.") and f.subject.port == "rail0"}


@pytest.fixture
def bench(start_lab, tmp_path):
    lab = start_lab(write_tree(tmp_path / "site", {"intent/site.yml": intent(INFINIBAND, FIRMWARE)}))
    with lab.edit("n1") as state:
        state["cards"][CARD]["firmware"] = {"flashed": OLD, "running": OLD}
    return Bench(lab, tmp_path)


def test_a_card_is_burned_once_and_runs_it_after_a_reboot(bench):
    assert bench.converge(check_mode=True)["changed"]
    assert bench.card["burns"] == []
    assert bench.converge() == {"changed": True, "reboot_required": True, "no_reset": ""}
    assert bench.findings()["version"].observed == f"{OLD} ({NEW} after reboot)"
    assert bench.converge() == {"changed": False, "reboot_required": True, "no_reset": ""}
    bench.lab.reboot("n1")
    assert bench.converge() == {"changed": False, "reboot_required": False, "no_reset": ""}
    assert burns(bench.lab, "n1") == {CARD: [NEW], "0000:40:00": []}
    assert bench.findings()["version"].status == "pass"


@pytest.mark.parametrize(
    ("mistake", "reason"),
    [
        ({"image": ("MT_0000000224", NEW)}, "is for PSID MT_0000000224"),
        ({"image": (PSID, "20.40.1000")}, "holds version 20.40.1000"),
        ({"sha256": "f" * 64}, "has the checksum"),
        ({"damage": lambda text: text.replace('"crc": ', '"crc": 1')}, "verify image failed"),
        ({"image": (PSID, "20.30.1004"), "version": "20.30.1004"}, "needs `allow_downgrade`"),
    ],
)
def test_a_wrong_image_burns_nothing_and_sets_nothing(bench, mistake, reason):
    """auto-wrong-psid"""
    before = bench.card
    with pytest.raises(bench.code.Refusal, match=f"{reason}.*nothing was burned"):
        bench.converge(settings={"SRIOV_EN": True}, **mistake)
    assert bench.card == before


def test_a_downgrade_that_intent_allows(bench):
    bench.converge(image=(PSID, "20.30.1004"), version="20.30.1004", allow_downgrade=True, reset=True)
    assert bench.card["firmware"]["running"] == "20.30.1004"


def test_only_named_settings_are_set(bench):
    """auto-nvconfig-reset"""
    bench.lab.must("n1", f"mstconfig -d {CARD}.0 -y set ATS_ENABLED=1")
    bench.converge(settings={"SRIOV_EN": True, "NUM_OF_VFS": 8}, reset=True)
    assert [c[3:] for c in bench.module.commands if c[0] == "mstconfig" and "query" not in c] == [
        ["-y", "set", "SRIOV_EN=True"]
    ]
    assert [bench.card["config"][name]["current"] for name in ("SRIOV_EN", "ATS_ENABLED")] == [1, 1]


def test_one_attempt_and_then_a_request_for_a_power_cycle(bench):
    """auto-reboot-loop"""
    with bench.lab.edit("n1") as state:
        state["cards"][CARD]["needs_power_cycle"] = True
    assert bench.converge()["reboot_required"]
    assert "power cycle" not in bench.findings()["version"].fix
    bench.lab.reboot("n1")
    with pytest.raises(bench.code.Refusal, match="power cycle the host"):
        bench.converge(reset=True)
    assert (bench.card["burns"], bench.card.get("resets")) == ([NEW], None)
    assert bench.findings()["version"].fix.startswith("power cycle the host")


@pytest.mark.parametrize(
    ("path", "text", "reason"),
    [
        ("/proc/net/route", "Iface\tDestination\nibp64s0f0\t00000000\n", "the default route leaves by ibp64s0f0"),
        ("/sys/module/ko2iblnd/refcnt", "1\n", "the storage module ko2iblnd is in use"),
    ],
)
def test_a_reset_that_would_cut_the_host_off_becomes_a_reboot(bench, path, text, reason):
    """auto-driver-restart-cuts-management, auto-storage-modules-unloaded"""
    bench.lab.write_file("n1", path, text)
    result = bench.converge(reset=True)
    assert result["reboot_required"]
    assert reason in result["no_reset"]
    assert "resets" not in bench.card


def test_lockdown_is_reported_as_such(bench):
    with bench.lab.edit("n1") as state:
        state["lockdown"] = True
    with pytest.raises(bench.code.Refusal, match="Secure Boot lockdown"):
        bench.converge()
    found = bench.findings()
    assert "Secure Boot lockdown" in found["version"].fix
    assert (found[None].status, "Secure Boot lockdown" in found[None].evidence) == ("unknown", True)


def test_a_setting_that_waits_for_a_reboot_is_drift(bench):
    bench.lab.must("n1", f"mstconfig -d {CARD}.0 -y set NUM_OF_VFS=4")
    assert bench.findings()["NUM_OF_VFS"].observed == "4 after reboot"


def test_apply_stops_with_a_request_for_a_power_cycle_and_plans_no_second_reboot(bench):
    """auto-reboot-loop"""

    def read():
        site = bench.lab.site
        facts = Facts(site, scope_of(site, ["n1"]), Snapshot(0, {"n1": read_lab_host(bench.lab, "n1")}))
        return Readback(facts, plan(facts, only=["firmware"]))

    with bench.lab.edit("n1") as state:
        state["cards"][CARD]["needs_power_cycle"] = True
    changes = read().plan.changes
    bench.converge()
    bench.lab.reboot("n1")
    assert (len(changes), read().plan.changes) == (1, ())
    with pytest.raises(DevicesFailed, match=f"version is still {OLD}; power cycle the host"):
        FirmwareArea().read_back(SimpleNamespace(changes=changes, read_again=read))


def with_card(bench, version, **tools):
    with bench.lab.edit("n1") as state:
        state["cards"][CARD]["firmware"] = {"flashed": version, "running": version}
        state["firmware_tools"] = tools


def test_an_encrypted_image_is_burned_with_tools_that_cannot_verify_it_also_over_a_pending_one(bench):
    with_card(bench, "28.39.1002", mstflint="4.21.0")
    for version in ("28.41.1000", "28.43.1014"):
        bench.converge(image=(PSID, version), version=version)
    assert bench.card["burns"] == ["28.41.1000", "28.43.1014"]
    assert ["-ir" in command for command in bench.module.commands if "burn" in command] == [False, True]


def test_connectx_8_needs_newer_tools_and_mft_is_used_once_it_is_there(bench):
    with_card(bench, "40.44.1036", mstflint="4.21.0", flint="4.31.0")
    with pytest.raises(bench.code.Refusal, match=r"tools are 4\.21.*install NVIDIA's MFT; nothing was burned"):
        bench.converge(image=(PSID, "40.45.1020"), version="40.45.1020")
    machine, site = bench.lab.machine("n1"), bench.lab.site
    boards = site.nodes["n1"].type.firmware.boards
    boards[PSID] = replace(boards[PSID], version="40.45.1020")
    facts = Facts(site, scope_of(site, ["n1"]), Snapshot(0, {"n1": read_lab_host(bench.lab, "n1")}))
    assert any("install NVIDIA's MFT" in held.reason for held in plan(facts, only=["firmware"]).withheld)
    write_tree(machine.root, {"/usr/bin/flint": "", "/usr/bin/mlxconfig": ""})
    machine.link_tools()
    bench.converge(image=(PSID, "40.45.1020"), version="40.45.1020")
    assert [command[0] for command in bench.module.commands if "burn" in command] == ["flint"]
    asked = " ".join(read_lab_host(bench.lab, "n1")["commands"])
    assert ("mlxconfig" in asked, "mstconfig" in asked) == (True, False)
