"""The parsers behind the driver, firmware and RoCE checks: real captures, hand-made cases, and damaged text."""

import math

import pytest
from jinja2 import Template

from fabricops.hosts.driver import parse as driver
from fabricops.hosts.driver.storage_reads import mount_points
from fabricops.hosts.firmware import parse as firmware
from fabricops.hosts.vendors import dcb as qos
from fabricops.hosts.vendors.nvidia import parse_mlnx_qos
from fabricops.lab.machine.parts.driver import limits_text
from fabricops.lab.machine.parts.roce import dcb_text, mlnx_qos_text
from fabricops.model.evidence import Unreadable
from tests.support.garbling import garbled_texts
from tests.support.role_code import ROLES

FACTORY = {"dcbx": "os", "apps": {}, "pfc": [0] * 8, "prio_tc": [1, 0, *range(2, 8)], "tsa": ["vendor"] * 8}
FACTORY["bandwidth"] = [0] * 8
TUNED = {**FACTORY, "apps": {"26": 4}, "pfc": [0, 0, 0, 0, 1, 0, 0, 0], "tsa": ["ets"] * 2 + ["strict"] * 6}
TUNED["bandwidth"] = [25, 75, *[0] * 6]
FLINT = "FW Version:            20.35.1012\nFW Version(Running):   20.34.1002\nPSID:    MT_0000000228\nSecurity: N/A\n"
SETTINGS = "Configurations:   Default   Current   Next Boot\n*   SRIOV_EN   False(0)   False(0)   True(1)\n"
DPKG = "Package: rdma-core\nStatus: hold ok installed\nVersion: 1:44.0-2\n\nPackage: doca-ofed\n"
DPKG += "Status: deinstall ok config-files\nVersion: 3.2.0-1\n"
RPM = "rdma-core 48.0-1.el9\npackage doca-ofed is not installed\nlibibverbs 48.0-1.el9\n"


def test_mlnx_qos_captures(corpus):
    plain, tuned = ((corpus / f"hosts/mlnx_qos/cx5-{name}.txt").read_text() for name in ("default", "dscp-pfc3"))
    ets = qos.Ets((1, 0, 2, 3, 4, 5, 6, 7), ("vendor",) * 8, (0,) * 8)
    assert parse_mlnx_qos(plain) == ("host", "pcp", {}, set(), ets)
    assert parse_mlnx_qos(tuned) == ("host", "dscp", {dscp: dscp // 8 for dscp in range(64)}, {3}, ets)
    apps = {str(dscp): dscp // 8 for dscp in range(64) if dscp != 26} | {"26": 3}
    assert mlnx_qos_text(FACTORY) == plain
    assert mlnx_qos_text({**FACTORY, "apps": apps, "pfc": [0, 0, 0, 1, 0, 0, 0, 0]}) == tuned


def test_dcb_captures(corpus):
    text = {path.stem: path.read_text() for path in (corpus / "hosts/dcb").iterdir()}
    assert qos.parse_dcb_app(text["app-dscp26"]) == {26: 3}
    assert (qos.parse_dcb_pfc(text["pfc-default"]), qos.parse_dcb_pfc(text["pfc-prio3"])) == (set(), {3})
    for parse in (qos.parse_dcb_app, qos.parse_dcb_pfc, qos.parse_dcb_ets, parse_mlnx_qos):
        with pytest.raises(Unreadable):
            parse(text["buffer-prio3"])


def test_firmware_captures(corpus):
    flashes = {path.stem: firmware.parse_flint(path.read_text()) for path in (corpus / "hosts/flint").iterdir()}
    assert flashes.pop("cx6-pending-firmware") == ("MT_0000000228", "20.35.1012", "20.34.1002")
    assert [flash.flashed == flash.running for flash in flashes.values()] == [True, True]
    text = (corpus / "hosts/mlxconfig/cx4lx-query-e.txt").read_text()
    rows = firmware.parse_settings(text)
    assert len(rows) == sum(line[:8].strip(" *") == "" and line[8:9].isupper() for line in text.splitlines()) > 100
    assert rows["ROCE_CONTROL"] == ("ROCE_ENABLE(2)", "DEVICE_DEFAULT(0)", "ROCE_ENABLE(2)", False)


@pytest.mark.parametrize(
    ("parse", "text", "wanted"),
    [
        (parse_mlnx_qos, mlnx_qos_text(TUNED), lambda port: 3 in port.pfc or port.priorities.get(26) == 3),
        (qos.parse_dcb_pfc, dcb_text(TUNED, "pfc"), lambda pfc: pfc != {4}),
        (qos.parse_dcb_app, dcb_text(TUNED, "app"), lambda apps: apps.get(26) == 3),
        (qos.parse_dcb_ets, dcb_text(TUNED, "ets"), lambda ets: 90 in ets.percentages),
        (firmware.parse_flint, FLINT, lambda flash: flash.flashed == "20.34.1002"),
        (firmware.parse_settings, SETTINGS, lambda rows: any(firmware.means(r.current, "1") for r in rows.values())),
        (driver.parse_dpkg_status, DPKG, lambda found: "doca-ofed" in found and "rdma-core" in found),
        (lambda text: driver.parse_rpm_query(text, text), RPM, lambda found: "doca-ofed" in found),
        (lambda text: driver.parse_process_limit(text, "Max locked memory"), limits_text(65536, 9), math.isinf),
        (lambda text: driver.parse_unit_limit([text], "LimitMEMLOCK"), "LimitMEMLOCK=64K\n", math.inf.__eq__),
        (lambda text: driver.parse_login_limit([text], "memlock"), "* - memlock 64\n", math.inf.__eq__),
        (lambda text: driver.parse_module_options([text]), 'options a-b c=1 d="e f"\n', lambda found: "c" in found),
        (driver.parse_module_index, "kernel/a/mlx5_core.ko.xz: kernel/b.ko\n", lambda found: found.get("b")),
    ],
)
def test_damaged_text_gives_a_named_error_or_nothing_better_than_the_truth(parse, text, wanted):
    assert wanted(parse(text)) is not True
    for damaged in garbled_texts(text, 400):
        try:
            assert wanted(parse(damaged)) is not True, damaged
        except Unreadable as error:
            assert str(error)  # noqa: PT017


def test_mlnx_qos_with_a_warning_and_shares():
    port = parse_mlnx_qos("****** WARNING: lldpad service is running ******\n\n" + mlnx_qos_text(TUNED))
    assert (port.priorities, port.ets.percentages[:3]) == ({26: 4}, (25, 75, 0))
    assert parse_mlnx_qos(mlnx_qos_text(TUNED).rpartition("tc: 7")[0]).ets is None


def test_packages():
    assert driver.parse_dpkg_status(DPKG) == {"rdma-core": ("1:44.0-2", True)}
    for lock in ("rdma-core-0:48.0-1.el9.*", "0:rdma-core-48.0-1.el9.*"):
        found = driver.parse_rpm_query(RPM, f"# Added lock\n{lock}\nlibibverbs-0:47.0-1.el9.*\n")
        assert found == {"rdma-core": ("48.0-1.el9", True), "libibverbs": ("48.0-1.el9", False)}
    with pytest.raises(Unreadable, match="rpmdb"):
        driver.parse_rpm_query("error: rpmdb open failed", "")
    named = [
        wanted for wanted in ("44.0", "44.0-2", "1:44.0-2", "44", "44.0-", "4") if driver.is_version("1:44.0-2", wanted)
    ]
    assert named == ["44.0", "44.0-2", "1:44.0-2"]
    assert max("5.15.0-97-generic", "5.15.0-105-generic", key=driver.kernel_order) == "5.15.0-105-generic"


def test_module_options():
    found = driver.parse_module_options(
        ['options mlx5-core a=1 b="x y"', "#options mlx5_core a=9\noptions mlx5_core a=2 c"]
    )
    assert found == {"mlx5_core": {"a": "2", "b": "x y", "c": "1"}}
    pairs = [("Y", "1"), ("16", "0x10"), ("N", "1"), ("A=1;", "A=1")]
    assert [driver.same_option(*pair) for pair in pairs] == [True, True, False, True]


@pytest.mark.parametrize(
    ("texts", "limit"),
    [
        (["* - memlock unlimited"], math.inf),
        (["* soft memlock unlimited"], None),
        (["* soft memlock unlimited\n* hard memlock 64"], 65536),
        (["* - memlock unlimited", "* - memlock 64 # later"], 65536),
        (["@hpc - memlock unlimited\n#* - memlock unlimited"], None),
    ],
)
def test_the_limit_of_logins(texts, limit):
    assert driver.parse_login_limit(texts, "memlock") == limit


def test_the_limit_of_a_unit():
    values = ["infinity", "8M", "1024:4096", ""]
    found = [driver.parse_unit_limit(["LimitMEMLOCK=1", f"LimitMEMLOCK = {each}"], "LimitMEMLOCK") for each in values]
    assert found == [math.inf, 8 << 20, 1024, None]


def test_only_mount_points_over_rdma_are_kept():
    mounts = ["a@o2ib:/fs /scratch lustre rw,key=secret", "b:/h /home nfs4 rw,proto=rdma", "c:/x /x nfs4 rw,proto=tcp"]
    mounts += ["auto /net autofs rw", "d:/y /net/y nfs4 proto=rdma"]
    assert mount_points("\n".join(mounts)) == "/scratch\n/home"


def test_slurmd_raises_its_soft_limit_of_open_files_and_not_that_of_locked_memory():
    text = "Max open files  1024  131072  files\nMax locked memory  8388608  unlimited  bytes\n"
    assert [driver.parse_process_limit(text, f"Max {name}") for name in ("open files", "locked memory")] == [
        131072,
        8388608,
    ]
    assert driver.parse_unit_limit(["LimitMEMLOCK=8M:infinity"], "LimitMEMLOCK") == 8388608


def test_the_connected_mode_persists_only_by_a_rule_that_writes_a_newline():
    template = Template((ROLES / "driver/templates/ipoib.rules.j2").read_text())
    ours = template.render(driver_nics=[{"pci": "0000:18:00.0"}], driver_ipoib={"mode": "connected", "mtu": 65520})
    assert driver.parse_ipoib_rule(ours) == {"mode": "connected", "mtu": "65520"}
    assert driver.parse_ipoib_rule('ACTION=="add", ATTR{mode}="connected"') == {"mode": "datagram"}
