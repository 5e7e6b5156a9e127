"""What Kubernetes says, and what follows from it, with a stand-in for kubectl."""

import json
import os
from urllib.parse import parse_qs, urlsplit

import pytest

from fabricops.bench.idle import NodesTaken, PodGuard
from fabricops.diagnose.kubernetes_job import events_of, job_of, logs_of
from fabricops.model.errors import InputError
from fabricops.schedulers.base import Job, NodeState
from fabricops.schedulers.kubectl import CORDONED_BY, Kubectl, KubernetesError, parse_node
from fabricops.schedulers.kubernetes import KubernetesScheduler
from fabricops.schedulers.pods import RESIDENT, parse_pod
from fabricops.workflows import job_nodes
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.kubernetes import kubernetes_site
from tests.support.sites import copy_example

GPU = {"resources": {"limits": {"nvidia.com/gpu": "8"}}}
OF_A_JOB = {"ownerReferences": [{"kind": "Job", "name": "train", "controller": True}]}


def node(name, run=None):
    about = {
        "name": name,
        "resourceVersion": "1",
        "annotations": {CORDONED_BY: f"fabricops apply {run}"} if run else {},
    }
    return {"metadata": about, "spec": {"unschedulable": bool(run)}}


def pod(name, on, container=None, about=None, status=None, **spec):
    return {
        "metadata": {"name": name, "namespace": "team", "uid": name, **(about or {})},
        "spec": {"nodeName": on, "containers": [container or {}], **spec},
        "status": status or {"phase": "Running"},
    }


class Recorded(Kubectl):
    """It answers with one item a page."""

    def __init__(self, nodes=(), pods=(), hosts=("gpu001", "gpu002")):
        super().__init__(hosts=hosts)
        self.items, self.evicted = {"nodes": list(nodes), "pods": list(pods)}, []

    def run(self, argv, stdin=""):
        if argv[0] == "create":
            self.evicted.append(json.loads(stdin)["metadata"]["name"])
            return ""
        if argv[0] == "logs":
            raise KubernetesError("no route to host")
        url = urlsplit(argv[1].removeprefix("--raw="))
        query, items = parse_qs(url.query), self.items[url.path.rpartition("/")[2]]
        if named := query.get("fieldSelector", [""])[0].partition("spec.nodeName=")[2].partition(",")[0]:
            items = [each for each in items if each["spec"]["nodeName"] == named]
        at = int(query.get("continue", [0])[0])
        return json.dumps(
            {"items": items[at : at + 1], "metadata": {"continue": str(at + 1)} if items[at + 1 :] else {}}
        )


@pytest.mark.parametrize(
    ("item", "uses"),
    [
        (pod("p", "n", GPU), True),
        (pod("p", "n", {"resources": {"limits": {"example.com/rail0": "1"}}}), True),
        (pod("p", "n", initContainers=[GPU]), True),
        (pod("p", "n", resourceClaims=[{"name": "gpu"}]), True),
        (pod("p", "n", runtimeClassName="nvidia"), True),
        (pod("p", "n", about={"annotations": {"k8s.v1.cni.cncf.io/networks": "rail0"}}), True),
        (pod("p", "n", volumes=[{"hostPath": {"path": "/dev/infiniband/"}}]), True),
        (pod("p", "n", {"securityContext": {"privileged": True}}), True),
        (pod("p", "n", {"resources": {"limits": {"cpu": "1", "hugepages-2Mi": "1Gi", "nvidia.com/gpu": "0"}}}), False),
        (pod("p", "n", volumes=[{"hostPath": {"path": "/dev/shm"}}, {"emptyDir": {}}]), False),
    ],
)
def test_which_pods_may_use_a_gpu_or_rdma(item, uses):
    assert parse_pod(item).uses_devices is uses


def test_what_a_real_server_said_is_read(corpus):
    folder = corpus / "components" / "kubernetes"
    assert any(parse_pod(item).uses_devices for item in json.loads((folder / "pods-gpu.json").read_text())["items"])
    assert parse_node(json.loads((folder / "node-with-kubelet.json").read_text())).run is None


def test_a_pod_without_devices_delays_only_a_reboot_and_one_of_the_node_delays_nothing():
    daemon, marked = {"ownerReferences": [{"kind": "DaemonSet", "name": "d"}]}, {"annotations": {RESIDENT: "true"}}
    started = {"phase": "Running", "startTime": "2027-01-01T00:00:00Z"}
    pods = [pod("train", "n1.example", GPU, status=started, activeDeadlineSeconds=60), pod("web", "n2.example")]
    pods += [pod("plugin", "n3.example", GPU, daemon), pod("dns", "n3.example", about=marked)]
    names = [f"n{number}" for number in range(1, 7)]
    scheduler = KubernetesScheduler(Recorded([node(f"{name}.example") for name in names[:5]], pods, names))
    assert [state.name for state in scheduler.look(names).values()] == ["BUSY", *["IDLE"] * 4, "OUTSIDE"]
    assert scheduler.jobs(names) == [Job("pod train", "team", 1798761660)]
    scheduler.expect_reboots(names)
    assert scheduler.look(["n2", "n3"]) == {"n2": NodeState.BUSY, "n3": NodeState.IDLE}


@pytest.mark.parametrize(("evict", "evicted"), [("never", []), ("without-devices", ["web"]), ("all", ["train", "web"])])
def test_only_what_the_site_allows_is_evicted_and_only_under_our_own_cordon(evict, evicted):
    pods = [pod("train", "gpu001", GPU, OF_A_JOB), pod("web", "gpu001", about=OF_A_JOB), pod("bare", "gpu001")]
    pods += [
        pod("leaving", "gpu001", about={**OF_A_JOB, "deletionTimestamp": ""}),
        pod("far", "gpu002", about=OF_A_JOB),
    ]
    kubectl = Recorded([node("gpu001", "1"), node("gpu002", "2")], pods)
    scheduler = KubernetesScheduler(kubectl, evict)
    scheduler.expect_reboots(["gpu001", "gpu002"])
    scheduler.evict(["gpu001", "gpu002"], "1")
    assert kubectl.evicted == evicted


def test_an_answer_that_is_cut_short_is_never_an_empty_node():
    whole, kubectl = json.dumps({"metadata": {}, "items": [pod("train", "gpu001", GPU)]}), Kubectl()
    for text in ("", "{}", "null", "<html>Sign in</html>", whole[:-1], whole[:40]):
        kubectl.run = lambda argv, text=text: text
        with pytest.raises(KubernetesError, match="cannot be read"):
            kubectl.pods_on([parse_node(node("gpu001"))])


@pytest.fixture
def site_with(tmp_path, monkeypatch):
    def make(known=(), pods=(), **options):
        monkeypatch.setattr(job_nodes, "kubectl_of", lambda _: Recorded(known, pods))
        return Workspace(kubernetes_site(tmp_path, 2), **options)

    return make


def test_a_job_is_where_its_pods_run_but_for_a_launcher_outside_intent(site_with):
    pods = [pod("launcher", "cpu1", about=OF_A_JOB), pod("first-try", "gpu001", GPU, OF_A_JOB, {"phase": "Failed"})]
    pods += [pod("worker", "gpu002.example", GPU, OF_A_JOB), pod("other", "gpu001", GPU)]
    workspace, ids = job_nodes.on_nodes_of_job(site_with(pods=pods), "team/train")
    assert (workspace.nodes, ids) == ("gpu002", ("worker",))
    assert job_nodes.on_nodes_of_job(site_with(pods=pods), "team/first-try")[0].nodes == "gpu001"
    for job, said in (("team/launcher", "only on cpu1"), ("team/trian", "has no pod"), ("../nodes", "is not a job")):
        with pytest.raises(InputError, match=said):
            job_nodes.on_nodes_of_job(site_with(pods=pods), job)


@pytest.mark.parametrize(
    ("nodes", "options", "said"),
    [
        ([], {}, "no node"),
        (["gpu001", "cpu1"], {}, "cpu1 have the labels"),
        ([], {"nodes": "gpu001"}, "cannot go with"),
    ],
)
def test_a_selector_has_to_name_nodes_of_intent(site_with, nodes, options, said):
    with pytest.raises(InputError, match=said):
        job_nodes.on_labelled_nodes(site_with(map(node, nodes), **options), "pool=a", None)


def test_traffic_keeps_off_the_nodes_of_other_jobs_and_of_a_rollout():
    pods = [pod("mine", "gpu001", GPU), pod("web", "gpu001"), pod("theirs", "gpu002", GPU)]
    kubectl = Recorded([node("gpu001"), node("gpu002"), node("gpu003", "1")], pods)
    held = {"gpu002": "pod team/theirs holds it", "gpu003": "`fabricops apply` is changing it"}
    assert PodGuard(kubectl, "team/mine").held() == held
    with pytest.raises(NodesTaken, match="is not running"):
        PodGuard(Recorded(pods=[pod("mine", "gpu001", GPU, status={"phase": "Failed"})]), "team/mine").held()


def test_a_pod_that_ran_out_of_memory_says_so_though_its_log_is_lost():
    killed = {"name": "main", "state": {"terminated": {"reason": "OOMKilled", "finishedAt": "2027-01-01T00:00:00Z"}}}
    pods, unread = [parse_pod(pod("w", "gpu001", status={"phase": "Failed", "containerStatuses": [killed]}))], []
    assert job_of("w", pods)[1:] == ("Failed", ["gpu001"], None, 1798761600, ["team/w/main"])
    assert [(event.cause, event.host) for event in events_of(pods)] == [("out-of-memory", "gpu001")]
    assert (list(logs_of(Recorded(), pods, unread.append)), unread) == (
        [("w", [])],
        ["the log of team/w: no route to host"],
    )


@pytest.mark.parametrize("nodes", [("--job", "team-a/train"), ("--selector", "pool=training")])
def test_a_preflight_that_cannot_learn_its_nodes_fails_none(nodes, tmp_path):
    site = copy_example("roce", tmp_path / "site")
    (site / "intent/more.yml").write_text("version: 1\nrollout: {scheduler: kubernetes}\n")
    (tmp_path / "kubectl").write_text("#!/bin/sh\necho 'The connection to the server was refused' >&2; exit 1\n")
    (tmp_path / "kubectl").chmod(0o755)
    result = fabricops("preflight", "--site", site, *nodes, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert (result.status, "Kubernetes API server" in result.stderr) == (3, True)
