"""What a pod means for its node: whether it uses the fabric, whether it will end, and whose job it is."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

# The annotation of a pod that no rollout has to wait for.
RESIDENT = "fabricops/resident"

_FURTHER_NETWORKS = "k8s.v1.cni.cncf.io/networks"
_MIRROR = "kubernetes.io/config.mirror"
_KEPT_OF_STATUS = ("phase", "reason", "startTime", "initContainerStatuses", "containerStatuses")
_DEVICE_FILES = ("/dev/infiniband", "/dev/nvidia", "/dev/kfd", "/dev/dri")
# Where a pod's owner is only a part of its job, one of these labels has the job's name.
_JOB_LABELS = (
    *("jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name", "leaderworkerset.sigs.k8s.io/name"),
    *("volcano.sh/job-name", "ray.io/cluster", "app.kubernetes.io/name", "app"),
)


class Pod(NamedTuple):
    """A `resident` pod never ends, and is never waited for. An `owned` one is replaced when it is evicted.

    `node` is empty until it is scheduled. `jobs` are the names by which `--job` finds it.
    """

    namespace: str
    name: str
    uid: str
    node: str
    host_name: str
    jobs: frozenset[str]
    uses_devices: bool
    resident: bool
    owned: bool
    leaving: bool
    limit_s: float | None
    status: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def ended(self) -> bool:
        return self.status.get("phase") in ("Succeeded", "Failed")

    @property
    def started(self) -> float | None:
        return seconds_of(self.status.get("startTime"))


def seconds_of(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() if stamp else None


def parse_pod(item: Mapping[str, Any]) -> Pod:
    about, spec, status = item["metadata"], item["spec"], item.get("status", {})
    owners, labels, notes = about.get("ownerReferences", ()), about.get("labels", {}), about.get("annotations", {})
    names = {about["name"], *(owner["name"] for owner in owners), *(labels[k] for k in _JOB_LABELS if k in labels)}
    return Pod(
        about["namespace"],
        about["name"],
        about["uid"],
        node=spec.get("nodeName", ""),
        host_name=spec.get("hostname") or about["name"][:63].rstrip("-."),
        jobs=frozenset(names),
        uses_devices=_uses_devices(about, spec),
        resident=_MIRROR in notes or notes.get(RESIDENT) == "true" or any(o["kind"] == "DaemonSet" for o in owners),
        owned=any(owner.get("controller") for owner in owners),
        leaving="deletionTimestamp" in about,
        limit_s=spec.get("activeDeadlineSeconds"),
        status={key: status[key] for key in _KEPT_OF_STATUS if key in status},
    )


def _uses_devices(about: Mapping[str, Any], spec: Mapping[str, Any]) -> bool:
    """Whether it may have a GPU or an RDMA device. Sites choose those resources' names, so any prefix counts."""
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    limits = (each.get("resources", {}).get("limits", {}) for each in containers)
    paths = [each["hostPath"]["path"].rstrip("/") for each in spec.get("volumes", ()) if "hostPath" in each]
    return bool(
        any("/" in name and amount != "0" for each in limits for name, amount in each.items())
        or spec.get("resourceClaims")
        or about.get("annotations", {}).get(_FURTHER_NETWORKS)
        or spec.get("runtimeClassName", "").startswith("nvidia")
        or any(path == "/dev" or path.startswith(_DEVICE_FILES) for path in paths)
        or any(each.get("securityContext", {}).get("privileged") for each in containers)
    )
