"""Settings of a host or a job: each as it should be, as it should not be, and unreadable."""

import pytest

from fabricops.hosts.nics.reads import DRIVER_TAINT, VENDOR_STACK
from fabricops.lab.drills.blame import JOB
from tests.support.hosts import read_lab_host, verdicts, with_entry
from tests.support.lab import faulted
from tests.support.servers import NODE, Server, rails

DENIED = {"error": "Permission denied"}


def statuses(findings, check):
    return [each.status for each in findings if each.check == check]


def with_each_content(server, check, record, path, *contents):
    records = (with_entry(record, "files", path, content) for content in contents)
    return [status for each in records for status in statuses(server.judged(check, each), check)]


def test_a_vendors_stack_needs_the_vendors_module(tmp_path):
    server = Server(tmp_path)
    server.files[VENDOR_STACK[1:]] = ""
    found = with_each_content(server, "host.kernel-modules", server.read(), DRIVER_TAINT, "OE", "", DENIED)
    assert found == ["pass", "fail", "unknown"]


def test_slurmd_may_lock_all_memory(tmp_path):
    server = Server(tmp_path)
    server.state["slurmd"] = {"memlock": 8 << 20, "open_files": 131072}
    record, path = server.read(), "/proc/977/limits"
    limited = record["files"][path]
    found = with_each_content(
        server, "host.memlock", record, path, limited.replace("8388608", "unlimited"), limited, DENIED
    )
    assert found == ["pass", "fail", "unknown"]


def test_a_card_has_the_virtual_functions_of_intent(tmp_path):
    server = Server(tmp_path, nics=rails(1, vfs=4))
    path = "/sys/bus/pci/devices/0000:18:00.0/sriov_numvfs"
    assert with_each_content(server, "nic.vfs", server.read(), path, "4", "2", DENIED) == ["pass", "fail", "unknown"]


def test_a_card_describes_itself_by_its_hosts_name(tmp_path):
    server = Server(tmp_path, nics=rails(1), driver={"stack": "inbox"})
    path, factory = "/sys/class/infiniband/mlx5_0/node_desc", "MT4129 ConnectX7 Mellanox Technologies"
    found = with_each_content(server, "driver.description", server.read(), path, f"{NODE} HCA-1", factory, DENIED)
    assert found == ["pass", "fail", "unknown"]


@pytest.mark.parametrize(("priority", "status"), [(3, "pass"), (0, "warn")])
def test_rdma_is_sent_in_the_lossless_priority(mixed_lab, priority, status):
    before = read_lab_host(mixed_lab, "roce1")
    with faulted(mixed_lab, "traffic-in-lossy-class", "roce1:rail0"):
        with mixed_lab.edit("roce1") as state:
            sent = state["ports"]["rail0"]["statistics"]
            sent[f"tx_prio{priority}_bytes"] = sent.pop("tx_prio0_bytes")
        after = read_lab_host(mixed_lab, "roce1")
    findings = verdicts(mixed_lab.site, {"roce1": after}, baseline={"roce1": before})
    assert statuses(findings, "roce.lossy-traffic") == [status, "skipped", "skipped"]


def test_a_job_with_a_true_topology_file_passes(mixed_lab):
    with faulted(mixed_lab, "topology-file-wrong", "ib1"):
        with mixed_lab.edit("ib1") as state:
            files = state["job"]["files"]
            files["/opt/topo.xml"] = files["/opt/topo.xml"].replace("2.5 GT/s", "32.0 GT/s")
        record = read_lab_host(mixed_lab, "ib1", purpose="preflight", job=JOB)
    findings = verdicts(mixed_lab.site, {"ib1": record}, purpose="preflight", job=JOB)
    assert statuses(findings, "job.topology-file") == ["pass"]


def test_a_kernel_that_cannot_be_read_is_not_called_unsupported(tmp_path):
    server = Server(tmp_path, driver={"stack": "inbox", "kernels": ["6.1.*"]})
    found = with_each_content(server, "driver.kernel", server.read(), "/proc/sys/kernel/osrelease", "5.4.0-1", DENIED)
    assert found == ["fail", "unknown"]
