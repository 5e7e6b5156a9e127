"""RoCE rails whose addresses are on virtual functions, in pods."""

import re

import pytest

from fabricops.intent.site import load_site
from fabricops.model.errors import InputError
from tests.support.cli import fabricops
from tests.support.lab import running_lab
from tests.support.servers import Server, rails, raised
from tests.support.sites import copy_example

ROCE = {"compute": {"kind": "roce", "rate_gbps": 400}}
WARNINGS = ["warn roce.gid"] * 2


@pytest.mark.parametrize(("keys", "found"), [({}, WARNINGS), ({"address_in_pods": True}, [])])
def test_a_rail_without_an_address_is_no_fault_when_its_pods_have_them(tmp_path, keys, found):
    server = Server(tmp_path, fabrics=ROCE, nics=rails(2, **keys))
    for port in server.state["ports"].values():
        port["addresses"] = []
    assert raised(server.judged("address roce.gid route")) == found


def test_a_subnet_on_the_host_contradicts_it(tmp_path):
    with pytest.raises(InputError, match="address_in_pods"):
        load_site(copy_example("routed", tmp_path, ("rail: 0,", "rail: 0, address_in_pods: true,")))


@pytest.mark.slow
def test_under_kubernetes_virtual_functions_imply_it_also_on_a_routed_fabric():
    def in_pods(text):
        text = re.sub(r'subnet: "[^"]*", prefix_length: 31', "vfs: 4", text)
        text = re.sub(r"    addresses:.*\n.*\n", "", text)
        return text.replace("rollout: {", "rollout: {scheduler: kubernetes, ")

    with running_lab("routed", files={"intent/site.yml": in_pods}) as lab:
        for node in lab.site.nodes:
            with lab.edit(node) as state:
                for port in state["ports"].values():
                    port["addresses"] = []
                    state["pci"][port["pci"]].setdefault("files", {})["sriov_numvfs"] = 4
        assert (
            fabricops("apply", "--site", lab.folder, "--yes", "--allow", "disruptive", "--only=switch-qos").status == 0
        )
        result = fabricops("preflight", "--site", lab.folder, "--format", "json")
        assert (result.findings(), result.json["fit"]) == ([], "gpu[001-004]")
