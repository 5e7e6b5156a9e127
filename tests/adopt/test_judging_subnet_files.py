"""`drift` and `preflight` of topology captures and of ibdiagnet's output."""

import itertools
import json
import random

import pytest

from fabricops.adopt.inputs import read_capture
from fabricops.model.errors import InputError
from fabricops.model.hostlist import expand
from fabricops.workflows.importing import import_site
from fabricops.workflows.inspecting import inspect_file
from fabricops.workflows.judging import run_checks
from fabricops.workflows.preflight import Job, preflight
from fabricops.workflows.workspace import Workspace
from tests.support.captures import capture, fat_tree, guid_of, swapped, without
from tests.support.cli import fabricops
from tests.support.ibdiagnet import M_KEY, SM_KEY, database
from tests.support.schemas import conforms

TREE = fat_tree(pods=2, nodes=4, rails=4)
NIC, UPLINK = "gpu002:mlx5_1", "leaf01:33"


class Files:
    def __init__(self, folder):
        self.folder, self._numbers = folder, itertools.count()
        import_site(Workspace(folder), [self.save(capture(TREE))])
        self.site = Workspace(folder).site

    def save(self, text):
        path = self.folder / f"file{next(self._numbers)}"
        path.write_text(text)
        return path

    def workspace(self, *texts, **options):
        workspace = Workspace(self.folder, files=[self.save(text) for text in texts], **options)
        workspace.site = self.site
        return workspace

    def report(self, *texts, since=None, keep_all=False, **options):
        workspace = self.workspace(*texts, **options)
        return run_checks(workspace, workspace.scope(), since=since and str(self.save(since)), keep_all=keep_all)[1]

    def drift(self, *texts, **options):
        return sorted((f.status.value, f.check, str(f.subject)) for f in self.report(*texts, **options).findings)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("site"))


@pytest.mark.parametrize("form", [capture, database])
def test_a_sound_fabric_passes_and_the_rest_is_skipped(files, form):
    report = files.report(form(TREE), keep_all=True)
    said = {(each.check, each.status.value) for each in report.findings}
    assert {status for _, status in said} == {"pass", "skipped"}
    assert {("cable.peer", "pass"), ("link.host-port", "pass"), ("device.reachable", "skipped")} <= said
    assert (("link.error-totals", "pass") in said) == (form is database)
    assert not (files.folder / ".fabricops").exists()


@pytest.mark.parametrize("form", [capture, database])
@pytest.mark.parametrize(
    ("cables", "check", "subject"),
    [
        (without(TREE, NIC), "cable.peer", NIC),
        (swapped(TREE, "leaf02:2", "leaf02:20"), "cable.peer", NIC),
        ([(*each, "4xEDR") if each[0] == NIC else each for each in TREE], "link.host-port", NIC),
        ([(*each, "1xHDR") if each[0] == UPLINK else each for each in TREE], "link.switch-rate", UPLINK),
        (without(TREE, "leaf03"), "switch.present", "leaf03"),
    ],
)
def test_a_fault_of_the_topology_is_one_finding(files, form, cables, check, subject):
    assert files.drift(form(cables)) == [("fail", check, subject)]


def test_preflight_leaves_out_the_node_that_lacks_a_link(files):
    report = preflight(files.workspace(capture(without(TREE, NIC))), Job(need=4))
    assert [report.extra[key] for key in ("unfit", "unknown", "picked")] == ["gpu002", "", "gpu[005-008]"]
    assert files.drift(capture(without(TREE, NIC)), nodes="gpu[005-008]") == []


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"counters": {NIC: {"SymbolErrorCounter": 70}}}, []),
        ({"counters": {NIC: {"SymbolErrorCounter": 65535}}}, [("warn", "link.error-totals", NIC)]),
        ({"counters": {"leaf02:2": {"PortRcvErrors": 5000}}}, [("warn", "link.error-totals", NIC)]),
        (
            {"counters": {NIC: {"PortRcvErrors": 65535, "PortRcvErrorsExt": 1400000, "LinkDownedCounter": 55}}},
            [("fail", "link.error-totals", NIC)],
        ),
        ({"counters": {NIC: {"PortRcvErrors": 65535, "PortRcvErrorsExt": 2**64 - 40}}}, []),
        (
            {"counters": {"spine01:1": {"PortRcvErrors": 2000}}, "deltas": {"spine01:1": {"PortRcvErrors": 3}}},
            [("fail", "link.error-totals", UPLINK)],
        ),
        ({"counters": {"leaf02:2": {"LinkDownedCounter": 30}}}, [("warn", "link.flap-totals", NIC)]),
        ({"counters": {UPLINK: {"LinkDownedCounter": 30}}}, [("warn", "link.flap-totals", UPLINK)]),
        ({"counters": {f"leaf0{n}:2": {"LinkDownedCounter": 30} for n in (1, 2, 3, 4)}}, []),  # a host's reboots
        ({"counters": {f"leaf02:{n}": {"LinkDownedCounter": 30} for n in (1, 2, 3, 4)}}, []),  # a leaf's
        ({"counters": {NIC: None}}, [("unknown", "link.error-totals", "compute")]),
        ({"firmware": {NIC: ("MT_0000000970", "20.41.1000")}}, [("warn", "firmware.peers", NIC)]),
        ({"firmware": {"leaf05": ("MT_0000000063", "27.2012.1068")}}, [("warn", "firmware.peers", "leaf05")]),
        ({"firmware": {f"gpu001:mlx5_{n}": ("DEL0000000010", "20.35.1012") for n in range(4)}}, []),
        ({"firmware": {NIC: None}}, [("unknown", "firmware.peers", "compute")]),
        ({"states": {NIC: 2}}, [("fail", "link.host-port", NIC)]),
        ({"states": {UPLINK: 2}}, [("fail", "link.switch-state", UPLINK)]),
        ({"managers": [("gpu001:mlx5_0", 14, 3), ("spine01", 0, 3)]}, [("fail", "sm.master", "compute")]),
        ({"leave_out": ("PM_INFO", "PM_DELTA", "NODES_INFO", "SM_INFO")}, []),
    ],
)
def test_one_run_of_ibdiagnet_is_judged_against_its_peers(files, given, expected):
    assert files.drift(database(TREE, **given)) == expected


def test_inspect_gives_the_summary_of_a_capture_and_the_labels(files):
    plain, found = (inspect_file(files.save(form(TREE))) for form in (capture, database))
    assert found.summary == plain.summary | {"format": "ibdiagnet"}
    assert found.details["labels"]["leaf01:36"] == "1/18/2"


def test_a_speed_without_a_name_is_unknown(files):
    cables = [(*each, "4x???") if each[0] == NIC else each for each in TREE]
    assert files.drift(database(cables)) == [("unknown", "link.host-port", NIC)]


def test_an_earlier_run_is_a_baseline(files):
    def run(hour, errors):
        return database(TREE, {NIC: {"PortRcvErrors": errors}}, hour=hour)

    assert files.drift(run(12, 50_000), since=run(10, 50_000)) == []
    assert files.drift(run(12, 900), since=run(10, 0)) == [("fail", "link.error-totals", NIC)]


def test_a_file_that_is_cut_anywhere_is_refused(files):
    for whole in (capture(TREE), database(TREE)):
        cuts = random.Random(1).sample(range(60, len(whole) - 40), 40)
        ends = [at + len(line) + 1 for line in ("END_LINKS", "END_PM_INFO") if (at := whole.find(line)) > 0]
        for cut in (*cuts, *ends):
            with pytest.raises(InputError, match="cut short"):
                files.report(whole[:cut])


def test_a_lost_row_or_a_second_run_is_refused(files):
    whole = database(TREE)
    with pytest.raises(InputError, match="LINKS has 63 of its 64 rows"):
        files.report(whole.replace(f"{guid_of('leaf02'):#018x},2,{guid_of(NIC):#018x},1\n", ""))
    with pytest.raises(InputError, match="more than one run"):
        files.report(whole + whole)
    with pytest.raises(InputError, match="both show the subnet compute"):
        files.report(whole, capture(TREE))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (capture([(f"oss{n}:mlx5_0", f"stor1:{n}") for n in (1, 2)]), "is of another subnet"),
        ("a_device,a_port,b_device,b_port\ngpu001,mlx5_0,leaf01,1\n", "of no kind that is known"),
        ('{"version": 1, "time": 5, "devices": {}}', "give it with --snapshot"),
        ("# This database file was automatically generated by IBDIAG\n", "give its whole folder"),
        ("\n", "is empty"),
    ],
)
def test_a_foreign_file_is_refused(files, text, cause):
    with pytest.raises(InputError, match=cause):
        files.report(text)


def test_the_keys_reach_no_output(files, tmp_path):
    (tmp_path / "out").mkdir()
    whole = database(TREE, {NIC: {"SymbolErrorCounter": 65535}})
    (tmp_path / "out/ibdiagnet2.db_csv").write_text(whole)
    (tmp_path / "out/ibdiagnet2.lst").write_text("of an older run")
    workspace = Workspace(files.folder, files=[tmp_path / "out"])
    said = json.dumps(workspace.collect(workspace.scope()).devices) + repr(inspect_file(tmp_path / "out"))
    said += "".join(open(path).read() for path in import_site(Workspace(tmp_path), [tmp_path / "out"])["written"])  # noqa: SIM115
    with pytest.raises(InputError, match="damaged") as shifted:
        files.report(whole.replace(f",1,{M_KEY},", f",{M_KEY}x,1,", 1))
    result = fabricops("drift", "--site", files.folder, "--from", tmp_path / "out", "--all", "--format", "json")
    assert (result.status, conforms(result.json, "report")["counts"]["warn"]) == (0, 1)
    assert result.json["files"] == [str(tmp_path / "out/ibdiagnet2.db_csv")]
    assert (result.json["time"], "hosts" in result.json["not_checked"]) == (1772366400, True)
    said += str(shifted.value) + result.stdout + result.stderr
    assert not [key for key in (M_KEY, SM_KEY) if key[-8:] in said or str(int(key, 16)) in said]


def test_real_output_of_ibdiagnet_names_its_worst_link_and_its_odd_firmware(corpus, tmp_path):
    folder = corpus / "ibdiagnet/ndr-32-hosts"
    assert import_site(Workspace(tmp_path), [folder])["outliers"] == []
    workspace = Workspace(tmp_path, files=[folder])
    _, report = run_checks(workspace, workspace.scope(), since=None, keep_all=False)
    found = {(each.check, str(each.subject)): each for each in report.findings}
    worst = found["link.error-totals", "gpu-site-a-compute-27:mlx5_11"]
    assert (worst.status.value, "1,436,771" in worst.observed, len(found) <= 30) == ("fail", True, True)
    odd = {subject: each.observed for (check, subject), each in found.items() if check == "firmware.peers"}
    assert odd == {"gpu-site-a-compute-28:mlx5_8": "28.41.1000", "switch-b0cf0e0300e5b940": "31.2012.1068"}
    assert "gpu-site-a-compute-27" in expand(preflight(workspace, Job()).extra["unfit"])


def test_the_three_topologies_of_ibdiagnet_agree(corpus, tmp_path):
    paths = [corpus / f"ibdiagnet/ndr-32-hosts/ibdiagnet2.{end}" for end in ("db_csv", "ibnetdiscover", "lst")]
    first, *others = subnets = [read_capture(path) for path in paths]
    links = [{(frozenset(link[:2]), link.width, link.speed) for link in each.links} for each in subnets]
    assert (len(links[0]), links[1], links[2]) == (271, links[0], links[0])
    assert first.labels[0xFC6A1C03008A5C00, 27] == others[0].labels[0xFC6A1C03008A5C00, 27] == "1/14/1"
    for path in paths:
        lines = path.read_text().splitlines(keepends=True)
        (tmp_path / "half").write_text("".join(lines[: len(lines) // 2]))
        with pytest.raises(InputError, match="cut short"):
            read_capture(tmp_path / "half")
