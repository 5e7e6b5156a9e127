"""The rendered ConfigMaps, and the checker that is in them, with no more of a host than a pod sees."""

import base64
import json
import random
import shutil
import subprocess

import pytest
import yaml

from fabricops.intent.site import load_site
from fabricops.kubernetes.agent.checker import Checker
from fabricops.kubernetes.agent.main import admit
from fabricops.kubernetes.config_maps import AGENT
from fabricops.kubernetes.rendering import files
from fabricops.workflows.render import render_site
from tests.support.kubernetes import kubernetes_site
from tests.support.lab import faulted, running_lab
from tests.support.sites import EXAMPLES, write_tree
from tests.support.tools import oldest_python

UNDER_KUBERNETES = "version: 1\nrollout: {scheduler: kubernetes, node_check: {deadline_s: 50}}\n"


def mounted(site, folder):
    """The files that the DaemonSet's pods get."""
    manifests = list(yaml.load_all(files(site)["kubernetes/node-check.yaml"], yaml.CSafeLoader))
    maps = {each["metadata"]["name"]: each for each in manifests if each["kind"] == "ConfigMap"}
    [pod] = [each["spec"]["template"]["spec"] for each in manifests if each["kind"] == "DaemonSet"]
    folder.mkdir()
    for source in pod["volumes"][0]["projected"]["sources"]:
        manifest = maps[source["configMap"]["name"]]
        assert len(json.dumps(manifest)) < 256 * 1024, "`kubectl apply` has to fit it into an annotation"
        for name, content in manifest["binaryData"].items():
            (folder / name).write_bytes(base64.b64decode(content))
    return folder


def in_pod(lab, node, folder):
    for name in ("sys", "proc", "dev"):
        shutil.copytree(lab.path(node, name), folder / "host" / name, symlinks=True)
    (folder / "state").mkdir()
    given = folder.with_name("files")
    return Checker(
        node, given if given.exists() else mounted(lab.site, given), str(folder / "state"), str(folder / "host")
    )


def light_lab(example):
    def without_rollout(text):
        return yaml.safe_dump(
            {key: value for key, value in yaml.safe_load(text).items() if key != "rollout"}, sort_keys=False
        )

    names = [
        f"intent/{path.name}"
        for path in (EXAMPLES / example / "intent").glob("*.yml")
        if "\nrollout:" in path.read_text()
    ]
    return running_lab(example, files=dict.fromkeys(names, without_rollout) | {"intent/zz.yml": UNDER_KUBERNETES})


@pytest.mark.slow
@pytest.mark.parametrize("example", ["mixed", "vendors", "blackwell"])
def test_every_kind_of_healthy_node_is_healthy_in_a_pod(example, tmp_path):
    with light_lab(example) as lab:
        kinds = {node.type.name: name for name, node in lab.site.nodes.items() if name not in lab.site.manager_hosts}
        for node in kinds.values():
            verdict = in_pod(lab, node, tmp_path / node).verdict()
            assert (verdict.details, verdict.passed > 3) == ("", True), f"{node}: {verdict.said}"


@pytest.mark.slow
def test_what_is_gone_from_the_host_is_a_fault(tmp_path):
    with light_lab("mixed") as lab:
        for fault, check in (("hca-missing", "nic.present"), ("verbs-missing", "host.verbs")):
            with faulted(lab, fault) as target:
                checker = in_pod(lab, target.partition(":")[0], tmp_path / fault)
            assert (checker.verdict().failing, admit(checker)) == ([check], 1)


def test_a_large_site_is_split_and_a_missing_part_stops_no_job(tmp_path, capsys):
    noise = random.Random(0)
    site = kubernetes_site(tmp_path / "site", 4, "node_check: {}")
    waivers = [
        {"check": "link.rate", "subject": "gpu*", "reason": noise.randbytes(150_000).hex(), "expires": "2999-01-01"}
    ]
    write_tree(site, {"intent/more.yml": json.dumps({"version": 1, "waivers": waivers})})
    folder = mounted(load_site(site), tmp_path / "files")
    *_, last = parts = sorted(folder.glob("checker-*"))
    assert len(parts) > 1
    assert Checker("cpu1", folder, str(tmp_path), str(tmp_path)).verdict() is None
    last.unlink()
    assert admit(Checker("gpu001", folder, str(tmp_path), str(tmp_path))) == 0
    assert "cannot be put together" in capsys.readouterr().out


def test_the_agent_runs_on_the_oldest_python_and_hosts_get_no_checker(tmp_path):
    site = load_site(kubernetes_site(tmp_path / "site", 2, "controller: ctl, node_check: {}"))
    agent = mounted(site, tmp_path / "files") / AGENT
    script = "from fabricops.kubernetes.agent.main import *; print(Checker('cpu1', 'files', '.', '.').verdict())"
    done = subprocess.run(
        [oldest_python(), "-Sc", script], env={"PYTHONPATH": agent}, cwd=tmp_path, capture_output=True
    )
    assert done.stdout == b"None\n", done.stderr
    written = render_site(site, tmp_path / "rendered")
    assert [name for name in written if name.startswith("node-check")] == []
    assert not any("node_check" in path.read_text() for path in tmp_path.glob("rendered/host_vars/*"))
