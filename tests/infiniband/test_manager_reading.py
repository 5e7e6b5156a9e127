"""The probe's reading of a manager's host, as each family of packages lays it out."""

import gzip
import json
import os

import pytest

from fabricops.infiniband.opensm import reads as managers
from fabricops.probe.recorder import Recorder
from tests.support.sites import write_tree

PORT = "sys/class/infiniband/mlx5_0/ports/1"
ROUTED = "Dec 25 08:34:06 376897 [D110D6C0] 0x02 -> osm_ucast_mgr_process: {} tables configured on all switches\n"
KEY = "0x5ec2e7a1b2c3d401"


def process(pid, unit, *words):
    files = {"comm": "opensm\n", "cmdline": "\0".join(["/usr/sbin/opensm", *words, ""])}
    return {f"proc/{pid}/{name}": text for name, text in {**files, "cgroup": f"0::/system.slice/{unit}\n"}.items()}


def read(folder, files, **keys):
    write_tree(folder, {f"{PORT}/gids/0": "fe80:0000:0000:0000:0000:0000:0000:0021\n", f"{PORT}/state": "4", **files})
    host, nic = Recorder("sm1", 60, str(folder)), {"name": "ib0", "device": "mlx5_0", "pci": None, "port": 1}
    managers.read(host, [{"fabric": "compute", "service": "opensm", "nic": nic, "keys": keys}])
    return host, host.note("manager compute")


@pytest.mark.parametrize(
    ("files", "folder", "service", "log"),
    [
        (process(7, "opensm@0x21.service", "--guid", "0x21", "--log_file", "/l"), "/etc/opensm", "opensm@0x21", "/l"),
        ({**process(7, "opensm.service"), "usr/libexec/opensm-launch": ""}, "/etc/rdma", "opensm", None),
        (process(7, "opensmd.service", "--daemon", "--pidfile", "/run/opensm.pid"), "/etc/opensm", "opensmd", None),
    ],
    ids=["debian", "rhel", "nvidia"],
)
def test_each_package_s_files_are_found(tmp_path, files, folder, service, log):
    host, found = read(tmp_path, {**files, f"{folder}/opensm.conf": "lmc 1\n", f"{folder}/partitions.conf": "a:ALL;\n"})
    assert (found["guid"], found["process"]["service"], found["process"]["flags"]) == (0x21, service, [])
    assert found["paths"]["log_file"] == (log or "/var/log/opensm.log")
    assert host.text(found["paths"]["config"]) == "lmc 1"
    assert host.text(found["paths"]["partition_config_file"]) == "a:ALL;"


def test_the_manager_of_another_port_is_told_apart(tmp_path):
    files = process(7, "opensm@0x31.service", "-g", "0x31") | process(8, "opensm@0x21.service", "-g", "0x21")
    _, found = read(tmp_path, files)
    assert (found["process"]["guid"], [other["guid"] for other in found["others"]]) == (0x21, [0x31])


def test_keys_are_compared_on_the_host_and_stay_there(tmp_path):
    files = {"etc/opensm/opensm.conf": f"sm_key {KEY}\nm_key {KEY}\n", "run/opensm/started.conf": f"sm_key {KEY}\n"}
    files |= {"var/log/opensm.log": f"Got SM with mismatched key {KEY}\n", **process(7, "opensm.service", "-k", KEY)}
    host, found = read(tmp_path, files, sm_key=int(KEY, 16), m_key="0x7", sa_key="no number")
    assert found["keys"] == {"sm_key": True, "m_key": False, "sa_key": None}
    assert KEY[2:] not in json.dumps(host.record)
    assert str(int(KEY, 16)) not in json.dumps(host.record)


def test_the_last_routing_is_followed_into_rotated_logs(tmp_path):
    write_tree(tmp_path, {"var/log/opensm.log.2": ROUTED.format("minhop")})
    os.utime(tmp_path / "var/log/opensm.log.2", (1, 1))
    (tmp_path / "var/log/opensm.log.1.gz").write_bytes(gzip.compress(ROUTED.format("ftree").encode()))
    host, _ = read(tmp_path, {"var/log/opensm.log": "SUBNET UP\n"})
    assert host.note("log compute") == [ROUTED.format("ftree").strip()]


def test_a_partition_file_is_kept_with_the_carriage_returns_that_opensm_rejects(tmp_path):
    host, found = read(tmp_path, {"etc/opensm/partitions.conf": "a=0x10: 0x21;\r\nb=0x20: 0x31;\r\n"})
    assert host.text(found["paths"]["partition_config_file"]) + "\n" == "a=0x10: 0x21;\r\nb=0x20: 0x31;\r\n"
