"""NVIDIA's build of OpenSM beside the distribution's, and the files of both."""

import re

import pytest
import yaml

from fabricops.adopt.inputs import read_inputs
from fabricops.infiniband.opensm import nvidia
from fabricops.infiniband.opensm.adoption import remarks_on_bytes, sections_from_files
from fabricops.infiniband.opensm.opensm_conf import DEFAULTS, build_of
from fabricops.intent.site import load_site
from fabricops.workflows.inspecting import inspect_file
from tests.support.role_code import ROLES
from tests.support.sites import copy_example

NVIDIA = ("    subnet_manager:\n", "    subnet_manager:\n      build: nvidia\n")
FIRST = ("priority: 14", "priority: 15")


@pytest.mark.parametrize(
    ("version", "build"),
    [
        ("3.3.23-2+b1", "upstream"),
        ("3.3.24-2.el9", "upstream"),
        ("5.19.0.MLNX20240421.b7c161a9", "nvidia"),
        ("5.26.1-202601271032.8c07ef43", "nvidia"),
    ],
)
def test_the_checks_and_the_role_tell_a_build_by_its_version(version, build):
    pattern = yaml.safe_load((ROLES / "opensm/vars/main.yml").read_text())["__opensm_nvidia_version"]
    assert (build_of(version), bool(re.search(pattern, version))) == (build, build == "nvidia")


def options(text):
    return "options: {", f"options: {{{text}, "


@pytest.mark.parametrize(
    ("edits", "warning"),
    [
        ([], None),
        ([("rate_gbps: 200", "rate_gbps: 400")], "from before NDR"),
        ([("rate_gbps: 200", "rate_gbps: 800")], "knows XDR"),
        ([("rate_gbps: 200", "rate_gbps: 800"), NVIDIA, FIRST], None),
        ([NVIDIA], "never hand back"),
        ([NVIDIA, options("master_sm_priority: 13")], None),
        ([NVIDIA, FIRST, options("sharp_enabled: 2")], None),
        ([NVIDIA, FIRST, options("sharp_enable: 2")], "did you mean 'sharp_enabled'"),
    ],
)
def test_what_validate_warns_of(tmp_path, edits, warning):
    warnings = load_site(copy_example("infiniband", tmp_path, *edits)).warnings
    said = [f"{each.message} {each.suggestion}" for each in warnings if "no GUID" not in each.message]
    assert [warning in each for each in said] == [True] * bool(warning)


def test_import_keeps_a_vendors_options_and_names_those_that_it_cannot():
    text = "virt_enabled 2\nar_sl_mask 0xfffe\nkey_mgr_seed 0x1234567812345678\ntopo_config_file (null)\n"
    sections, remarks = sections_from_files(text, None, {}, [])
    assert sections["subnet_manager"]["options"] == {"virt_enabled": "2", "ar_sl_mask": "0xfffe"}
    assert remarks[0].endswith(": key_mgr_seed")


def test_any_valid_file_of_options_is_read(tmp_path):
    lines = [f"{name} {value}\n" for name, value in {**dict.fromkeys(nvidia.OPTIONS, "1"), **DEFAULTS}.items()]
    odd = ["# sm_priority 0\n", "sweep_interval soon\n", "event_plugin_options a: ALL=full;\n", "\tqos\tTRUE # on\n"]
    for text in (*lines[::9], "reports 2\n", *odd, "".join(lines), "".join(f"#{line}" for line in lines)):
        (tmp_path / "opensm.conf").write_text(text)
        assert inspect_file(tmp_path / "opensm.conf").kind == "opensm-options", text


def test_import_says_that_opensm_would_reject_a_partition_file_with_windows_line_ends(tmp_path):
    for end, remarks in (("\n", 0), ("\r\n", 1)):
        (tmp_path / "partitions.conf").write_bytes(f"Default=0x7fff: ALL=full;{end}".encode())
        inputs = read_inputs([tmp_path / "partitions.conf"])
        assert ["carriage return" in each for each in remarks_on_bytes(inputs.partitions_as_saved)] == [True] * remarks
