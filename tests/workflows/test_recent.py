"""`preflight --max-age` and narrowed runs on the store give the verdicts of the plain path, with less read."""

import time

import pytest

from fabricops.collect import snapshot as collecting
from fabricops.collect import switches as switch_logins
from fabricops.engine.judge import judge
from fabricops.history.store import LATEST, SnapshotStore
from fabricops.model.facts import Facts
from fabricops.workflows.judging import run_checks
from fabricops.workflows.noting import note_changes
from fabricops.workflows.preflight import Job, preflight
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.lab import faulted, running_lab
from tests.support.schemas import conforms
from tests.support.switches import only

JOB = "gpu[001-002]"


def said(report):
    return report.findings, report.counts, [report.extra.get(key) for key in ("fit", "unfit", "unknown", "degraded")]


class Runs:
    """Commands on one site and state folder."""

    def __init__(self, folder, state):
        self.folder, self.state = folder, state

    def workspace(self, **options):
        return Workspace(self.folder, state=self.state, timeout_s=300, **options)

    def drift(self):
        workspace = self.workspace()
        return run_checks(workspace, workspace.scope(), since=None, keep_all=False)[1]

    def job(self, max_age_s=None, nodes=JOB):
        return preflight(self.workspace(nodes=nodes), Job(max_age_s=max_age_s))


@pytest.fixture(scope="module")
def lab():
    with running_lab("roce", files=only("eos")) as lab:
        assert fabricops("apply", "--site", lab.folder, "--yes", "--allow", "brief", "--only", "switch-qos").status == 0
        yield lab


@pytest.fixture
def runs(lab, tmp_path):
    return Runs(lab.folder, tmp_path / "state")


@pytest.fixture
def logins(monkeypatch):
    """The switches that were logged in to."""
    names, read = [], switch_logins.collect_switches

    def noting(site, inventory, switches, *more):
        names.extend(switches)
        return read(site, inventory, switches, *more)

    monkeypatch.setattr(switch_logins, "collect_switches", noting)
    return names


def port(lab, number):
    return f"leaf01:{lab.site.switches['leaf01'].port_names[number - 1]}"


@pytest.mark.slow
def test_a_job_logs_in_to_no_switch_and_hears_of_a_lost_uplink(lab, runs, logins):
    with faulted(lab, "switch-port-disabled", port(lab, 33)):
        drifted, plain = runs.drift(), runs.job()
        logins.clear()
        quick = runs.job(600)
    assert (logins, quick.extra["degraded"]) == ([], JOB)
    assert said(quick) == said(plain)
    assert drifted.time < quick.time == plain.time


@pytest.mark.slow
def test_using_a_reading_does_not_make_it_younger(lab, runs, logins):
    read_at = runs.drift().time
    where = ("--site", lab.folder, "--state-dir", runs.state)
    report = conforms(fabricops("preflight", *where, "--max-age", "1h", "--format", "json").json, "report")
    assert (report["stored"], report["time"]) == ("leaf[01-03],spine[01-02]", read_at)
    logins.clear()
    assert "stored" not in runs.job(time.time() - read_at - 0.01).extra
    assert len(logins) == 5


@pytest.mark.slow
def test_a_node_that_has_come_up_since_is_not_held_back(lab, runs, logins):
    with faulted(lab, "switch-port-disabled", port(lab, 1)):
        assert runs.drift().status == "fail"
    logins.clear()
    assert runs.job(600).extra["fit"] == JOB
    assert logins == ["leaf01", "leaf02", "leaf03"]


@pytest.fixture
def on_subnet(subnet, tmp_path, monkeypatch):
    """Runs whose hosts answer with the recorded subnet. `asked` tells, of each, whether it read the subnet."""

    def answers(site, inventory, scope, *_, subnets):
        runs.asked.append(subnets)
        return {name: subnet.records[name] for name in (*scope.nodes, *(site.manager_hosts if subnets else ()))}

    monkeypatch.setattr(collecting, "collect_hosts", answers)
    monkeypatch.setattr(Workspace, "inventory", None)
    runs = Runs(subnet.folder, tmp_path / "state")
    runs.asked = []
    return runs


def test_a_subnet_is_taken_only_from_a_run_over_the_whole_site(on_subnet):
    on_subnet.job(600)
    plain = on_subnet.job(600)
    on_subnet.drift()
    quick = on_subnet.job(600)
    on_subnet.job(600, "gpu001,sm2")
    assert on_subnet.asked == [True, True, True, False, True]
    assert (quick.extra["stored"], said(quick)) == ("sm[1-2]", said(plain))


def test_nothing_is_taken_from_before_a_change_of_the_cluster_or_of_intent(on_subnet, subnet):
    on_subnet.drift()
    note_changes(on_subnet.workspace(), [])
    assert "stored" not in on_subnet.job(600).extra
    on_subnet.drift()
    assert "stored" in on_subnet.job(600).extra
    (subnet.folder / "intent/more.yml").write_text("version: 1\nchecks: {switch.balance: {max_ratio: 4}}\n")
    assert "stored" not in on_subnet.job(600).extra


def test_a_subnet_is_read_again_before_a_node_is_held_back(on_subnet, subnet):
    on_subnet.drift()
    subnet.port_file("gpu002:rail1", "state", "1: DOWN")
    report = on_subnet.job(600)
    assert (on_subnet.asked, report.extra["unfit"], "stored" in report.extra) == ([True, False, True], "gpu002", False)


@pytest.mark.parametrize("twin", [False, True])
def test_a_narrowed_run_loads_its_part_of_the_store_and_judges_as_with_all(on_subnet, subnet, twin):
    subnet.port_file("gpu002:rail1", "state", "1: DOWN")
    for number, record in enumerate(subnet.records.values()):
        record["boot_id"] = f"{number:036}"
    if twin:
        subnet.records["gpu004"] = subnet.records["gpu001"]
    on_subnet.drift()
    workspace = on_subnet.workspace(nodes=JOB, snapshot=LATEST)
    scope = workspace.scope("preflight")
    part, whole = workspace.collect(scope), SnapshotStore(on_subnet.state).load(LATEST)
    assert set(part.devices) == {"gpu001", "gpu002", "sm1", "sm2", *["gpu004"] * twin}
    first, second = (judge(Facts(workspace.site, scope, each), keep_all=True) for each in (part, whole))
    assert (first.findings, first.time) == (second.findings, second.time)


@pytest.mark.parametrize(("arguments", "words"), [(("5",), "as in 30d"), (("5m", "--local"), "is for a live run")])
def test_an_age_that_cannot_be_used_is_refused(subnet, arguments, words):
    result = fabricops("preflight", "--site", subnet.folder, "--max-age", *arguments)
    assert (result.status, words in result.stderr) == (2, True)
