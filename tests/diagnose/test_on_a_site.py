"""`diagnose` with a site: from addresses to NICs, and from NICs to a cable or a switch."""

import pytest

from benchmarks.diagnose import outcomes
from benchmarks.sites import write_site
from fabricops.history.recording import record
from fabricops.history.store import SnapshotStore
from fabricops.intent.site import load_site
from fabricops.model.finding import Finding, Report, Status, Subject
from fabricops.model.sections.cabling import End
from fabricops.model.snapshot import Snapshot
from fabricops.workflows.diagnose import diagnose
from fabricops.workflows.workspace import Workspace
from tests.support.job_logs import FAILED_AT, completion, gid, host_address, host_records, lid, port_event, watchdog
from tests.support.sites import facts_of


def nic(node, rail=1):
    return End(f"gpu{node:05}", f"rail{rail}")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two pods of 32 nodes on InfiniBand: rail 1 is on leaf00002 and leaf00010."""
    return write_site(tmp_path_factory.mktemp("site"), 64)


@pytest.fixture
def workspace(folder, tmp_path):
    records = host_records(load_site(folder))
    SnapshotStore(tmp_path).keep(Snapshot(FAILED_AT, records), good=True, complete=records)
    return Workspace(folder, state=tmp_path)


def report(workspace, lines):
    (workspace.state_dir / "job.log").write_text("\n".join(lines))
    return diagnose(workspace, [workspace.state_dir / "job.log"], None)


def summary(workspace, lines):
    return report(workspace, lines).extra["summary"]


def failures(*pairs):
    return [completion(23, near, far, False) for near, far in pairs]


def test_a_silent_peers_cable_is_named_and_the_guess_is_said(workspace):
    found = report(workspace, failures((nic(4), nic(5)), (nic(6), nic(5))))
    assert [found.extra["summary"][key] for key in ("suspects", "hosts", "devices")] == [
        ["gpu00005:rail1"],
        ["gpu00005"],
        ["mlx5_5"],
    ]
    assert "the cable from gpu00005:rail1 to leaf00002:5" in found.findings[0].observed
    assert "the same rail is assumed" in found.findings[0].observed


def test_one_pair_is_not_split(workspace):
    assert summary(workspace, failures((nic(4), nic(5))))["suspects"] == [
        "gpu00004:rail1",
        "gpu00005:rail1",
        "leaf00002",
    ]


def test_a_host_that_is_silent_on_several_rails_is_no_cable(workspace):
    assert summary(workspace, failures((nic(4), nic(5)), (nic(6, 2), nic(5, 2))))["suspects"] == ["gpu00005"]


def test_pairs_that_share_only_a_leaf(workspace):
    assert summary(workspace, failures((nic(1), nic(2)), (nic(3), nic(40))))["suspects"] == ["leaf00002"]


def test_ports_that_go_down_together_are_their_leafs(workspace):
    found = summary(workspace, [port_event(30, nic(node)) for node in (1, 2, 3)])
    assert (found["kind"], found["suspects"], found["devices"]) == ("link", ["leaf00002"], ["leaf00002"])


def test_a_container_is_known_by_its_hosts_address_but_not_by_a_bridges(workspace):
    event = port_event(30, nic(7)).replace("gpu00007", "pod-0")
    for address, suspect in ((host_address("gpu00007"), "gpu00007:rail1"), ("172.17.0.1", "pod-0:mlx5_5")):
        told = f"pod-0:1:2 [0] NCCL INFO Bootstrap : Using eth0:{address}<0>"
        assert summary(workspace, [told, event])["suspects"] == [suspect]


def test_ucx_names_its_peer_by_lid(workspace):
    lines = []
    for node in (4, 6):
        lead = f"[gpu{node:05}:195 :0:195] ib_mlx5_log.c:139  "
        lines += [f"{lead}Transport retry count exceeded on mlx5_5:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)"]
        lines += [f"{lead}DCI QP 0xa9f wqe[0]: SEND s-e [rqpn 0xa66 rlid {lid(nic(5, 2))}] [inl len 18]"]
    lines += [line.replace("gpu00004", "gpu00009").replace("mlx5_5", "mlx5_0") for line in lines[:2]]
    assert summary(workspace, lines)["suspects"] == ["gpu00005:rail2"]


def test_ucx_over_verbs_as_on_soft_roce_whose_link_is_set_down(tmp_path):
    folder = write_site(tmp_path, 4, "roce")
    records = host_records(load_site(folder))
    SnapshotStore(tmp_path).keep(Snapshot(FAILED_AT, records), good=True, complete=records)
    lines = []
    for node, error, peer in ((2, "local QP operation error", 3), (1, "transport retry counter exceeded", 2)):
        lead = f"[1,{node}]<stderr>:[gpu{node:05}:480  :0:480] rc_verbs_iface.c:121  "
        lines += [f"{lead}send completion with error: {error} [qpn 0x2e wrid 0x116vendor_err 0x0]"]
        lines += [f"{lead}[rqpn 0x2e dlid=0 sl=0 port=1 src_path_bits=0 dgid=::ffff:{gid(nic(peer))} sgid_index=1]"]
    assert summary(Workspace(folder, state=tmp_path), lines)["suspects"] == ["gpu00002:rail1"]


def test_without_a_snapshot_it_says_what_it_lacks(folder, tmp_path):
    found = report(Workspace(folder, state=tmp_path), failures((nic(4), nic(5))))
    assert (found.extra["summary"]["hosts"], "drift" in found.not_checked[0]) == (["gpu00004"], True)


def remember(workspace, *runs):
    """Runs of `drift`, each with its time from the failure and the switch ports on which it found errors."""
    with SnapshotStore(workspace.state_dir).history() as db:
        for seconds, ports in runs:
            subjects = (Subject("compute", *port.split(":")) for port in ports)
            findings = [Finding("link.switch-errors", Status.FAIL, each, observed="5,000 errors") for each in subjects]
            record(db, facts_of(workspace.site, {}, time=FAILED_AT + seconds), Report.of(findings))


ACROSS_PODS = [completion(30, nic(32), nic(33), False)]


def test_the_history_of_that_hour_names_an_uplink(workspace):
    remember(workspace, (-9000, ["leaf00002:40"]), (-5000, ["leaf00002:40"]), (900, ["leaf00002:40", "leaf00010:35"]))
    found = report(workspace, ACROSS_PODS)
    assert found.extra["summary"]["suspects"] == ["leaf00010:35"]
    assert found.extra["summary"]["devices"] == ["leaf00010", "spine00001"]
    assert "leaf00010:35 link.switch-errors: 5,000 errors" in found.findings[0].evidence


def test_in_an_hour_with_trouble_everywhere_it_only_comes_first(workspace):
    remember(workspace, (-9000, []), (900, ["leaf00010:35", "leaf00003:40", "leaf00004:50", "leaf00005:60"]))
    suspects = summary(workspace, ACROSS_PODS)["suspects"]
    assert suspects[:3] == ["leaf00010:35", "gpu00032:rail1", "gpu00033:rail1"]


def test_a_timeout_stays_undecided_but_gets_a_hint(workspace):
    remember(workspace, (-9000, []), (900, ["leaf00002:5", "leaf00002:6"]))
    found = summary(workspace, ["gpu00005:1:2 [0] NCCL INFO Using network IB", watchdog(1)])
    assert (found["kind"], found["suspects"]) == ("undecided", ["gpu00005:rail1"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["roce", "infiniband"])
def test_the_faulty_cable_is_named_in_simulated_failures(tmp_path, kind):
    counts = outcomes(tmp_path, 128, kind, 500)
    assert counts["decidable"] > 150
    assert counts["named"] >= 0.95 * counts["decidable"]
    assert counts["wrong"] <= 0.01 * counts["trials"]
