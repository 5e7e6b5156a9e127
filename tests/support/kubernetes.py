"""Pods and nodes as the API has them, and labs under real Kubernetes, whose controller is `ctl`."""

import json
import shlex

import pytest

from fabricops.lab.cluster import programs
from fabricops.lab.programs import LabError
from fabricops.model.sections.rollout import KubernetesSettings
from tests.support.lab import running_lab, wait_for
from tests.support.sites import write_tree
from tests.support.tools import unavailable

PATIENCE_S = 600
_SITE = """version: 1
fabrics:
  compute:
    kind: infiniband
    rate_gbps: 200
    switches: {{leaf01: {{role: leaf, ports: 40}}}}
    cabling: [{{rails: {{nodes: "{nodes}", leaves: leaf01, first_port: 1}}}}]
node_types:
  gpu:
    nics:
      rail0: {{pci: "0000:18:00.0", fabric: compute, rail: 0}}
nodes:
  "{nodes}": {{type: gpu}}
rollout: {{scheduler: kubernetes, {rollout}}}
"""


def kubernetes_site(folder, count, rollout=""):
    """A site of one-rail nodes."""
    return write_tree(folder, {"intent/site.yml": _SITE.format(nodes=f"gpu[001-{count:03d}]", rollout=rollout)})


def kubernetes_lab(folder, count, rollout):
    if reason := programs.missing():
        unavailable(reason)
    return running_lab(kubernetes_site(folder, count, rollout), "full")


def pod_spec(script, node=None, *, gpus=1, **more):
    """It goes through the scheduler, also where it names its node."""
    container = {"name": "main", "image": KubernetesSettings.image, "command": ["sh", "-c", script]}
    container["resources"] = {"limits": {"nvidia.com/gpu": str(gpus)} if gpus else {}}
    container["volumeMounts"] = [{"name": "signs", "mountPath": "/signs"}]
    return {
        "containers": [container],
        "volumes": [{"name": "signs", "hostPath": {"path": "/srv/lab/signs", "type": "DirectoryOrCreate"}}],
        "nodeSelector": {"kubernetes.io/hostname": node} if node else {},
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        **more,
    }


def until(sign):
    """A script that runs until `Cluster.give` is called."""
    return f"until [ -e /signs/{sign} ]; do sleep 0.5; done"


class Cluster:
    """The lab's Kubernetes, as its administrator sees it."""

    def __init__(self, lab):
        self.lab = lab

    def kubectl(self, line, stdin=""):
        done = self.lab.run("ctl", ["kubectl", *shlex.split(line)], PATIENCE_S, stdin)
        assert done.status == 0, done.stdout + done.stderr
        return done.stdout

    def create(self, kind, name, spec, version="v1", **about):
        manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name, **about}, "spec": spec}
        self.kubectl("create -f -", json.dumps(manifest))

    def give(self, sign):
        (self.lab.shared / "signs" / sign).touch()

    def all(self, kind):
        return {each["metadata"]["name"]: each for each in json.loads(self.kubectl(f"get {kind} -o json"))["items"]}

    def phases(self):
        return {name: pod["status"]["phase"] for name, pod in self.all("pods").items()}

    def cordoned(self):
        return [name for name, node in self.all("nodes").items() if node["spec"].get("unschedulable")]

    def taints(self):
        """The keys of each node that has any, but for the taint with which Kubernetes marks a cordon."""
        keys = {name: {t["key"] for t in node["spec"].get("taints", ())} for name, node in self.all("nodes").items()}
        return {name: sorted(own) for name in keys if (own := keys[name] - {"node.kubernetes.io/unschedulable"})}

    def conditions(self, kind):
        nodes = self.all("nodes").items()
        return {name: each for name, node in nodes for each in node["status"]["conditions"] if each["type"] == kind}

    def wait(self, what, found):
        """In vain, it fails the test with what Kubernetes says of its pods and nodes."""
        try:
            wait_for(what, found, PATIENCE_S)
        except LabError as error:
            views = "kubectl get pods -A -o wide; kubectl get events -A | tail -n 20; kubectl describe nodes"
            pytest.fail(f"{error}\n{self.lab.run('ctl', views).stdout}", pytrace=False)
