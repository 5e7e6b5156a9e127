"""`plan` and `apply` as people run them, as far as they go without changing a host."""

import pytest

from fabricops.deploy.area import all_areas
from fabricops.deploy.plan_file import StalePlan, still_to_make
from fabricops.hosts.driver.queue_pairs import queue_pair_users
from fabricops.lab.firmware import image_text, set_firmware
from fabricops.model.change import Change, Impact, Plan, Withheld
from fabricops.model.finding import Finding, Status, Subject
from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.schemas import conforms

IMAGE, CHECKSUM = image_text("MT_0000000223", "20.39.1002")
BOARD = f'version: "20.39.1002", image: fw.bin, sha256: "{CHECKSUM}"'
ONE = ("--only", "firmware", "--nodes", "gpu001")
CHANGE = Change("firmware", Subject(None, "n1"), "version", "1", "2", Impact.BRIEF, ("n1",))


@pytest.fixture(scope="module")
def lab():
    files = {"fw.bin": IMAGE, "intent/nodes.yml": lambda text: text.replace('version: "20.39.1002"', BOARD)}
    with running_lab("infiniband", files=files) as lab:
        set_firmware(lab, "gpu001", "20.37.1014")
        yield lab


def run(lab, *arguments):
    return fabricops(*arguments, "--site", lab.folder)


def test_nothing_to_change_needs_no_answer_and_leaves_no_run(lab):
    result = run(lab, "apply", "--only", "firmware", "--nodes", "gpu002", "--format", "json")
    assert (result.status, conforms(result.json, "apply")["run"]) == (0, None)
    assert conforms(run(lab, "apply", "--status", "--format", "json").json, "apply-status")["runs"] == []


@pytest.mark.parametrize(
    ("flags", "status", "said"),
    [
        (["--yes"], 1, "it needs --allow disruptive"),
        (["--yes", "--allow", "disruptive"], 1, "it needs --assume-idle"),
        (["--allow", "disruptive", "--assume-idle"], 2, "give --yes"),
        (["--rollback"], 2, "--rollback cannot go with --only"),
    ],
)
def test_a_disruptive_change_needs_every_consent(lab, flags, status, said):
    result = run(lab, "apply", *ONE, *flags)
    assert (result.status, said in result.stdout + result.stderr) == (status, True)
    assert not (lab.folder / ".fabricops/journal").exists()


def test_a_saved_plan_is_refused_once_a_value_or_the_intent_has_moved(lab, tmp_path):
    saved, more = tmp_path / "plan.json", lab.folder / "intent/more.yml"
    assert run(lab, "plan", *ONE, "--save", saved).status == 0
    set_firmware(lab, "gpu001", "20.35.1012")
    moved = run(lab, "apply", saved, "--yes")
    set_firmware(lab, "gpu001", "20.37.1014")
    more.write_text("version: 1\nrollout: {settle_s: 1}\n")
    edited = run(lab, "apply", saved, "--yes")
    more.unlink()
    assert (moved.status, edited.status) == (1, 1)
    assert "gpu001:rail0 version was 20.37.1014, and is now 20.35.1012" in moved.stderr
    assert "the intent has changed" in edited.stderr


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ({}, "was 1, and no longer differs"),
        ({"changes": (CHANGE._replace(impact=Impact.DISRUPTIVE),)}, "is now disruptive to n1"),
        ({"changes": (CHANGE._replace(affects=("n1", "n2")),)}, r"is now brief to n\[1-2\]"),
        ({"withheld": (Withheld(CHANGE, "a downgrade"),)}, "a downgrade"),
        ({"unknown": (Finding("device.reachable", Status.UNKNOWN, CHANGE.subject, evidence="dead"),)}, "dead"),
    ],
)
def test_each_way_to_go_stale_is_named_unless_the_plans_own_run_did_it(now, said):
    saved, fresh = Plan("a", 0, (CHANGE,)), Plan("a", 1, **{"changes": (), **now})
    with pytest.raises(StalePlan, match=said):
        still_to_make(saved, fresh, lambda change: False)
    assert still_to_make(saved, fresh, lambda change: True) == fresh.changes


def test_rolling_back_a_gain_of_access_is_disruptive_to_those_who_gained():
    who = "would gain full access: gpu[001-002],gpu004:rail1,0x0002c9030a000081; would lose access: gpu003"
    added = Change("subnet-manager", Subject("ib", "sm1"), "partition a", None, "0x0010", Impact.NONE, detail=who)
    back = all_areas()["subnet-manager"].reverse(added)
    assert (back.after, back.impact, back.affects) == (None, Impact.DISRUPTIVE, ("gpu001", "gpu002", "gpu004"))


def test_only_a_users_queue_pairs_make_a_node_busy():
    listed = (
        "link mlx5_0/1 lqpn 1 type GSI state RTS sq-psn 0 comm [ib_core]\n"
        "link mlx5_0/1 lqpn 70 type UD state RTS sq-psn 0 pdn 2 pid 811 comm ibacm\n"
        "link mlx5_0/1 lqpn 71 rqpn 90 type RC state RTS rq-psn 1 sq-psn 1 pdn 3 pid 4242 comm python\n"
        "link mlx5_1/1 lqpn 72 rqpn 91 type RC state RTS rq-psn 1 sq-psn 1 pdn 4 pid 4242 comm python\n"
    )
    assert queue_pair_users(listed) == ["python (pid 4242)"]
