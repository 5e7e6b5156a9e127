"""Three nodes under a real API server, scheduler and kubelets, with containerd. The cards are emulated."""

import json
import signal
import subprocess
import sys

import pytest
import yaml

from fabricops.deploy.journal import History
from fabricops.lab.firmware import burns, set_firmware, write_image
from fabricops.schedulers.base import NodeState
from fabricops.schedulers.choice import scheduler_of
from fabricops.schedulers.kubectl import CORDONED_BY, Kubectl
from fabricops.schedulers.kubernetes import KubernetesScheduler
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.dying import DYING_APPLY
from tests.support.job_logs import watchdog
from tests.support.kubernetes import PATIENCE_S, Cluster, kubernetes_lab, pod_spec, until
from tests.support.lab import faulted
from tests.support.sites import REPOSITORY

pytestmark = [pytest.mark.slow, pytest.mark.lab]

NODES = ["gpu001", "gpu002", "gpu003"]
PSID, OLD, NEW = "MT_0000000223", "20.39.1002", "20.43.1014"
ROLL = ("--yes", "--only", "firmware", "--allow", "disruptive")
CONDITION, TAINT = "FabricUnhealthy", "fabricops/unhealthy"
ROLLOUT = "batch: 2, kubernetes: {context: training}, node_check: {interval_s: 1, deadline_s: 50, max_drained: 1}"
# It has mapped a file by the name of CUDA's library, and is told to do without RDMA.
A_RANK = """cat /bin/cat > /usr/libcuda.so.1; NCCL_IB_DISABLE=1 python3 -uc '
import mmap, time
with open("/usr/libcuda.so.1") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ):
    print("loaded")
    time.sleep(3600)'"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with kubernetes_lab(tmp_path_factory.mktemp("site"), len(NODES), ROLLOUT) as lab:
        assert fabricops("render", "--site", lab.folder, "--output", lab.shared / "rendered").status == 0
        yield lab


@pytest.fixture
def cluster(lab):
    """It is left without workloads, cordons, taints and runs."""
    cluster = Cluster(lab)
    yield cluster
    cluster.kubectl("delete deployments,jobs,poddisruptionbudgets,pods --all --now")
    for node in NODES:
        cluster.kubectl(f"patch node {node} --patch " + """'{"spec": {"unschedulable": null, "taints": null}}'""")
    (lab.folder / "intent/firmware.yml").unlink(missing_ok=True)
    for path in history(lab).paths():
        path.unlink()


def history(lab):
    return History(lab.folder / ".fabricops")


def want_firmware(lab, **rollout):
    for node in NODES:
        set_firmware(lab, node, OLD)
        with lab.edit(node) as state:
            for card in state["cards"].values():
                card["burns"] = []
    board = {"version": NEW, "image": "new.bin", "sha256": write_image(lab.folder / "new.bin", PSID, NEW)}
    intent = {"version": 1, "node_types": {"gpu": {"firmware": {"boards": {PSID: board}}}}, "rollout": rollout}
    (lab.folder / "intent/firmware.yml").write_text(json.dumps(intent))


def burned(lab):
    return [len(versions) for node in NODES for versions in burns(lab, node).values()]


def start_pod(cluster, name, node, **options):
    cluster.create("Pod", name, pod_spec(until(name), node, **options))
    cluster.wait(f"{name} to run", lambda: cluster.phases()[name] == "Running")


def test_a_dead_rail_keeps_new_pods_away_until_it_is_healed(lab, cluster):
    def statuses():
        return [each["status"] for each in cluster.conditions(CONDITION).values()]

    rendered = "/srv/lab/rendered/kubernetes"
    cluster.kubectl("create namespace fabricops --save-config")  # a dry run makes none for what is to be in it
    cluster.kubectl(f"apply --dry-run=server --warnings-as-errors --recursive -f {rendered}")
    cluster.kubectl(f"apply -f {rendered}/node-check.yaml -f {rendered}/jobs/config-maps.yaml")
    cluster.kubectl("taint node gpu001 example.com/slow-disk:PreferNoSchedule")
    theirs = json.dumps({"status": {"conditions": [{"type": "SlowDisk", "status": "True"}]}})
    cluster.kubectl(f"patch node gpu001 --subresource=status --patch '{theirs}'")
    start_pod(cluster, "running", "gpu001")
    cluster.wait("every node to be checked", lambda: statuses() == ["False"] * 3)

    assert fabricops("lab", "fault", "rail-port-down", "gpu001:rail0", "--site", lab.folder).status == 0
    cluster.wait("the taint", lambda: cluster.taints() == {"gpu001": ["example.com/slow-disk", TAINT]})
    said = cluster.conditions(CONDITION)["gpu001"]
    assert [said[key] for key in ("status", "reason", "message")] == ["True", "LinkState", "rail0 DOWN (link.state)"]
    cluster.create("Pod", "new", pod_spec("true", "gpu001"))
    cluster.wait("the scheduler to refuse", lambda: "untolerated taint" in str(cluster.all("pods")["new"]["status"]))
    assert cluster.phases() == {"running": "Running", "new": "Pending"}

    with faulted(lab, "rail-port-down", "gpu002:rail0"):
        logs = "logs --namespace=fabricops deployment/fabricops-taints"
        capped = "2 nodes fail, and only 1 may be tainted: gpu002 stay in service"
        cluster.wait("the cap to hold", lambda: capped in cluster.kubectl(logs))
        assert (statuses(), list(cluster.taints())) == (["True", "True", "False"], ["gpu001"])
        example = yaml.safe_load((lab.shared / "rendered/kubernetes/jobs/example.yaml").read_text())
        for node in NODES[1:]:
            place = {"nodeSelector": {"kubernetes.io/hostname": node}}
            cluster.create("Pod", f"on-{node}", example["spec"]["template"]["spec"] | place)
        ends = {"on-gpu002": "Failed", "on-gpu003": "Succeeded"}
        cluster.wait("the init containers", lambda: ends.items() <= cluster.phases().items())
        [refused] = cluster.all("pods")["on-gpu002"]["status"]["initContainerStatuses"]
        assert "rail0 DOWN (link.state)" in refused["state"]["terminated"]["message"]

    assert fabricops("lab", "heal", "--site", lab.folder).status == 0
    cluster.wait("the taint to go", lambda: cluster.taints() == {"gpu001": ["example.com/slow-disk"]})
    cluster.wait("the new pod to run", lambda: cluster.phases()["new"] == "Succeeded")
    cluster.wait("the conditions to clear", lambda: statuses() == ["False"] * 3)
    assert cluster.phases()["running"] == "Running"
    assert (list(cluster.conditions("SlowDisk")), list(cluster.conditions("Ready"))) == (["gpu001"], NODES)
    drift = fabricops("drift", "--site", lab.folder, "--format", "json")
    assert [check for check, _ in drift.findings() if check.startswith("node-check")] == []
    cluster.kubectl(f"delete --wait=false -f {rendered}/node-check.yaml")


def test_firmware_rolls_around_a_job_and_an_administrator_though_it_is_killed_at_each_step(lab, cluster, tmp_path):
    """It dies throughout its first batch, and once more on either side of its wait."""
    want_firmware(lab)
    cluster.create("Job", "train", {"template": {"spec": pod_spec(until("train"), "gpu001")}}, "batch/v1")
    cluster.wait("the job to run", lambda: list(cluster.phases().values()) == ["Running"])
    cluster.kubectl("cordon gpu003")
    cluster.kubectl("taint node gpu002 gpu003 example.com/reserved:NoSchedule")
    deaths, said = tmp_path / "deaths", tmp_path / "said"
    deaths.touch()
    command = [sys.executable, "-c", DYING_APPLY, deaths, "apply", "--site", lab.folder, *ROLL]

    def waits_for_the_job():
        return "after wait" in deaths.read_text() and "waiting for the jobs on gpu001" in said.read_text()

    while True:
        with said.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log, cwd=REPOSITORY) as process:
            try:
                cluster.wait("apply to die or to wait", lambda: process.poll() is not None or waits_for_the_job())
                if process.returncode is None:
                    assert (burned(lab), cluster.cordoned()) == ([0, 1, 1], ["gpu001", "gpu003"])
                    assert list(cluster.phases().values()) == ["Running"]
                    cluster.give("train")
                if process.wait(PATIENCE_S) == 0:
                    break
            finally:
                process.kill()
        assert process.returncode == -signal.SIGKILL, said.read_text()
        batch = history(lab).runs()[0].open_batch
        assert {"gpu003", *(batch.devices if batch else ())} <= set(cluster.cordoned())

    steps = ("apply firmware", "reboot", "read-back", "confirm firmware", "done")
    entries = ("drain", "batch", "reboot", *(f"step {step}" for step in steps), "wait", "release")
    assert set(deaths.read_text().splitlines()) >= {f"{at} {each}" for at in ("before", "after") for each in entries}
    [run] = history(lab).runs()
    assert (run.ended, [batch.devices for batch in run.batches]) == ("done", [("gpu002",), ("gpu003",), ("gpu001",)])
    assert (burned(lab), list(cluster.phases().values())) == ([1, 1, 1], ["Succeeded"])
    cluster.wait("the taints", lambda: cluster.taints() == {name: ["example.com/reserved"] for name in NODES[1:]})
    assert cluster.cordoned() == ["gpu003"]
    assert CORDONED_BY not in cluster.kubectl("get nodes -o json")


def test_a_service_is_evicted_within_its_budget_and_only_for_a_reboot(lab, cluster):
    labels = {"app": "web"}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(until("never"), gpus=0, restartPolicy="Always")}
    cluster.create("Deployment", "web", {"selector": {"matchLabels": labels}, "template": template}, "apps/v1")
    cluster.create("PodDisruptionBudget", "web", {"minAvailable": 1, "selector": {"matchLabels": labels}}, "policy/v1")

    def budget():
        status = cluster.all("poddisruptionbudgets")["web"]["status"]
        return status["currentHealthy"], status["disruptionsAllowed"]

    cluster.wait("the service to run", lambda: budget() == (1, 0))
    [(name, pod)] = cluster.all("pods").items()
    node, workspace = pod["spec"]["nodeName"], Workspace(lab.folder)
    start_pod(cluster, "gpu-job", node)
    scheduler = KubernetesScheduler(Kubectl.of(workspace.site, lambda: workspace.inventory), "without-devices")
    scheduler.drain([node], "1", lambda claims: None)
    cluster.give("gpu-job")
    cluster.wait("the GPUs to be free", lambda: scheduler.look([node]) == {node: NodeState.DRAINED})

    scheduler.expect_reboots([node])
    assert (scheduler.look([node]), scheduler.evict([node], "1")) == ({node: NodeState.DRAINING}, [])
    cluster.kubectl("scale deployment web --replicas=2")
    cluster.wait("a second pod", lambda: budget() == (2, 1))
    assert scheduler.evict([node], "1") == [f"pod default/{name} from {node}"]
    cluster.wait("the pod to leave", lambda: scheduler.look([node]) == {node: NodeState.DRAINED})


def test_a_cordon_that_an_administrator_has_made_their_own_stays(lab, cluster):
    workspace = Workspace(lab.folder)
    scheduler = scheduler_of(workspace.site, workspace.inventory)
    scheduler.drain(NODES, "1", lambda claims: cluster.kubectl("cordon gpu001"))  # just ahead of ours
    cluster.kubectl("uncordon gpu002")
    cluster.kubectl("cordon gpu002")
    scheduler.resume(dict.fromkeys(NODES), "2")
    assert cluster.cordoned() == NODES
    scheduler.resume(dict.fromkeys(NODES), "1")
    assert cluster.cordoned() == NODES[:2]
    assert CORDONED_BY not in cluster.kubectl("get nodes -o json")


def test_commands_take_their_nodes_from_a_job_or_from_labels(lab, cluster):
    def run(*words):
        return fabricops(*words, "--site", lab.folder, "--format", "json")

    error = "$(cat /proc/sys/kernel/hostname):7:9 [0] NCCL WARN NET/IB : mlx5_0:1 Got async event : port error"
    for node, start in (("gpu001", f'echo "{watchdog(0)}"'), ("gpu002", f'{A_RANK} & echo "{error}"')):
        spec = pod_spec(f"{start}; {until('fail')}; exit 1", node)
        cluster.create("Pod", f"worker-{node[-1]}", spec, labels={"app": "llm"})
    cluster.create("Pod", "stranger", pod_spec(f"{A_RANK} & {until('fail')}; exit 1", "gpu001"))
    cluster.wait("the job to run", lambda: set(cluster.phases().values()) == {"Running"})
    for name in ("worker-2", "stranger"):
        cluster.wait("its rank", lambda name=name: "loaded" in cluster.kubectl(f"logs {name}"))
    checked = run("preflight", "--job", "llm")
    assert (checked.json["fit"], checked.json["unfit"]) == ("gpu001", "gpu002")
    assert ("job.transport", "gpu002") in checked.findings("fail")

    script = lab.shared / "labels.sh"
    assert fabricops("topology", "export", "--site", lab.folder, "--format", "node-labels", "-o", script).status == 0
    lab.must("ctl", "sh /srv/lab/labels.sh --context=training")
    labels = ("--selector", "fabricops/leaf=leaf01,kubernetes.io/hostname!=gpu001")
    assert run("preflight", *labels).json["fit"] == "gpu[002-003]"
    benched = run("bench", "pairs", *labels)
    assert "Leaving out gpu002: pod default/worker-2 holds it" in benched.stderr

    cluster.give("fail")
    cluster.wait("the job to fail", lambda: set(cluster.phases().values()) == {"Failed"})
    summary = run("diagnose", "--job", "default/llm").json["summary"]
    assert (summary["kind"], summary["hosts"], summary["job"]["state"]) == ("link", ["gpu002"], "Failed")


def test_with_the_api_server_down_nothing_is_changed(lab):
    want_firmware(lab)
    lab.must("ctl", "systemctl stop kube-apiserver")
    try:
        result = fabricops("apply", "--site", lab.folder, *ROLL)
    finally:
        (lab.folder / "intent/firmware.yml").unlink()
        lab.must("ctl", "systemctl start kube-apiserver")
        Cluster(lab).wait("the API server", lambda: lab.run("ctl", "kubectl get --raw=/readyz").status == 0)
    assert (result.status, burned(lab), history(lab).paths()) == (1, [0, 0, 0], [])
    assert "the Kubernetes API server cannot be reached from ctl: The connection to the server" in result.stderr
