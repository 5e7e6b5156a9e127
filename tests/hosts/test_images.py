"""Nodes that boot an image: what intent allows, what `plan` leaves to the image, and what the roles are given."""

import json

import pytest
import yaml

from fabricops.intent.site import load_site
from fabricops.model.errors import IntentError
from fabricops.workflows.render import render_site
from tests.support.cli import fabricops
from tests.support.host_site import INFINIBAND, ROCE, intent
from tests.support.lab import faulted, running_lab
from tests.support.role_code import Module, load
from tests.support.sites import write_tree

NEW_IMAGE = "it needs its new image: run the roles against compute, and boot the node from the result"
IN_IMAGE = "version: 1\nnode_types: {gpu: {image: compute}}"


def site_with(folder, fabric, other_type, rest=""):
    more = f"version: 1\nnode_types: {{other: {other_type}}}\nnodes: {{n2: {{type: other}}}}\n{rest}"
    files = {"intent/site.yml": intent(fabric, "image: compute\ndriver: {stack: inbox}"), "intent/more.yml": more}
    return load_site(write_tree(folder, files))


def other(more="image: compute, driver: {stack: inbox}"):
    return f"{{{more}, nics: {{data: {{pci: '0000:99:00.0', fabric: compute}}}}}}"


def given(site, folder):
    render_site(site, folder)
    return yaml.safe_load((folder / "images/compute.yml").read_text())["all"]["hosts"]["image-compute"]


def test_node_types_share_an_image_where_they_agree(tmp_path):
    values = given(site_with(tmp_path, INFINIBAND, other(), "rollout: {node_check: {}}"), tmp_path / "out")
    assert [nic["pci"][5:7] for nic in values["driver_nics"]] == ["99", "18", "40"]
    assert "hosts" in json.loads(values["node_check_expectations"])


@pytest.mark.parametrize(("section", "line"), [("{managed: false}", None), ("{nodes: n2}", "")])
def test_an_image_gets_no_checker_unless_fabricops_installs_it_on_one_of_its_nodes(tmp_path, section, line):
    site = site_with(tmp_path, INFINIBAND, other("gpus: 0"), f"rollout: {{node_check: {section}}}")
    values = given(site, tmp_path / "out")
    assert (values.get("node_check_expectations"), "node_check_prune" in values) == (line, line is not None)


@pytest.mark.parametrize(
    ("fabric", "other_type", "rest", "said"),
    [
        (INFINIBAND, other("image: compute"), "", "needs another driver"),
        (ROCE, other(), "", "needs another set of RoCE ports"),
        (INFINIBAND, other("image: ../etc"), "", "../etc"),
        (INFINIBAND + "\nsubnet_manager: {hosts: {n2: {nic: data, priority: 15}}}", other(), "", "a subnet manager"),
        (INFINIBAND, other(), "rollout: {scheduler: slurm, controller: n2, node_check: {}}", "the checker's timer"),
    ],
)
def test_what_an_image_cannot_hold_is_refused(tmp_path, fabric, other_type, rest, said):
    with pytest.raises(IntentError) as caught:
        site_with(tmp_path, fabric, other_type, rest)
    assert [said in str(problem) and "image" in str(problem) for problem in caught.value.problems] == [True]


@pytest.fixture(scope="module")
def lab():
    with running_lab("roce", files={"intent/image.yml": IN_IMAGE}) as lab:
        yield lab


def planned(lab, areas="roce,firmware"):
    plan = fabricops("plan", "--site", lab.folder, "--nodes", "gpu002", "--only", areas, "--format", "json").json
    return plan["changes"], {held["reason"] for held in plan["withheld"]}


@pytest.mark.slow
def test_a_node_that_strayed_from_its_image_is_mended_live_unless_that_image_is_old(lab):
    with faulted(lab, "mtu-left-at-1500", "gpu002:rail0"):
        changes, reasons = planned(lab)
        assert ([change["setting"] for change in changes], reasons) == (["MTU"], set())
        with faulted(lab, "host-qos-not-persistent", "gpu002"):
            assert planned(lab) == ([], {NEW_IMAGE})
            drift = fabricops("drift", "--site", lab.folder, "--nodes", "gpu002", "--format", "json").json
    assert [each["fix"] for each in drift["findings"] if each["check"] == "roce.persistence"] == [NEW_IMAGE]


@pytest.mark.slow
def test_addresses_are_left_to_whatever_boots_the_image(lab):
    rule = "{nodes: gpu002, nics: [rail0], first: 198.18.0.200/24}"
    write_tree(lab.folder, {"intent/addresses.yml": f"version: 1\nfabrics: {{compute: {{addresses: [{rule}]}}}}"})
    try:
        reason = "the image compute holds no node's addresses: set them in whatever boots it"
        assert planned(lab, "addresses") == ([], {reason})
    finally:
        (lab.folder / "intent/addresses.yml").unlink()


@pytest.mark.slow
def test_firmware_is_still_burned_on_the_running_node_once_its_image_has_the_tools(lab):
    entry = fabricops("lab", "image", "MT_0000000838", "28.99.1000", "--site", lab.folder).stdout.strip()
    path = lab.folder / "intent/nodes.yml"
    before = path.read_text()
    [line] = [line.strip() for line in before.splitlines() if "MT_0000000838:" in line]
    try:
        path.write_text(before.replace(line, entry))
        changes, reasons = planned(lab)
        tools = lab.machine("gpu002").tools
        for name in ("mstflint", "flint"):
            (tools / name).unlink(missing_ok=True)
        assert planned(lab) == ([], {NEW_IMAGE})
    finally:
        lab.machine("gpu002").link_tools()
        path.write_text(before)
    assert ({change["area"] for change in changes}, reasons) == ({"firmware"}, set())


def driver_module(path, folder, files, **params):
    """The role's module in a folder that stands for an image, where programs only say that they were called."""
    programs = {f"bin/{name}": "#!/bin/sh\n" for name in ("apt-get", "dpkg-query", "dracut")}
    for program in (write_tree(folder, programs | files) / "bin").iterdir():
        program.chmod(0o755)
    code = load("driver", f"library/{path}.py")
    return code, code.Host(Module(folder / "bin", in_image=True, **params), str(folder))


def test_the_driver_is_for_the_images_newest_kernel_and_not_for_the_one_that_runs(tmp_path):
    files = {"proc/sys/kernel/osrelease": "9.9", "boot/vmlinuz-5.9": "", "boot/vmlinuz-0-rescue-ff": ""}
    files |= {f"lib/modules/{name}": "" for name in ("5.9/modules.dep", "5.14/vmlinuz", "9.9/modules.dep")}
    code, host = driver_module("rdma_stack", tmp_path, files, stack="inbox", kernels=["9.*"])
    with pytest.raises(code.Refusal, match=r"kernel 5\.14 is not among 9"):
        code.Stack(host).resolve()


def test_doca_needs_a_kernel_in_the_image(tmp_path):
    code, host = driver_module("rdma_stack", tmp_path, {}, stack="doca-ofed", kernels=[])
    with pytest.raises(code.Refusal, match="the image has no kernel"):
        code.Stack(host)


def test_an_images_initramfs_is_not_cut_down_to_this_machines_hardware(tmp_path):
    code, host = driver_module("kernel_modules", tmp_path, {}, modules={"mlx5_core": {"prof_sel": 2}}, load=[])
    code.converge(host)
    assert host.module.commands == [["dracut", "--force", "--regenerate-all", "--no-hostonly"]]
