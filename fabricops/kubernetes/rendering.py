"""What `render` writes for Kubernetes: the checker as a DaemonSet, and as a job's init container."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import yaml

from fabricops.kubernetes.agent.checker import FILES, HOST, STATE
from fabricops.kubernetes.config_maps import AGENT, AGENT_MAP, contents
from fabricops.model.sections.rollout import share_of
from fabricops.model.site import Site
from fabricops.node_check.build import checked_nodes
from fabricops.schedulers.pods import RESIDENT

Manifest = dict[str, Any]

_CHECK, _TAINTS = "fabricops-check", "fabricops-taints"
_RBAC = "rbac.authorization.k8s.io"
_OF_THE_KERNEL = ("sys", "proc", "dev")
_NOBODY = 65534
_NO_RIGHTS = {
    "runAsNonRoot": True,
    "runAsUser": _NOBODY,
    "runAsGroup": _NOBODY,
    "readOnlyRootFilesystem": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def files(site: Site) -> dict[str, str]:
    settings, section = site.rollout.kubernetes, site.rollout.node_check
    if settings is None or section is None:
        return {}
    maps, namespace, image = contents(site), settings.namespace, settings.image
    cap, interval_s = share_of(section.max_drained, len(checked_nodes(site))), str(section.interval_s)
    # Pods read a new checker as they run. Only a new agent needs them started again.
    agent = hashlib.sha256(maps[AGENT_MAP][AGENT].encode()).hexdigest()[:12]
    check = {"containers": [_checker(image, "node", interval_s)], "volumes": _volumes(maps)}
    check["tolerations"] = [{"operator": "Exists"}]
    taints = {
        "containers": [_container(image, _TAINTS, "taints", str(cap), interval_s)],
        "volumes": [_files([AGENT_MAP])],
    }
    # It must be able to start on a node that it has tainted, or nothing might ever lift that taint.
    taints["tolerations"] = [{"operator": "Exists", "effect": "NoSchedule"}]
    in_cluster = [
        # No stricter level allows a hostPath.
        _object("v1", "Namespace", namespace, labels={"pod-security.kubernetes.io/enforce": "privileged"}),
        *_account(_CHECK, namespace, "nodes/status", ["get", "patch"]),
        *_account(_TAINTS, namespace, "nodes", ["list", "patch"]),
        *_config_maps(maps, namespace=namespace),
        _workload(
            "DaemonSet", _CHECK, namespace, agent, check, updateStrategy={"rollingUpdate": {"maxUnavailable": "25%"}}
        ),
        _workload("Deployment", _TAINTS, namespace, agent, taints, replicas=1, strategy={"type": "Recreate"}),
    ]
    return {
        "kubernetes/node-check.yaml": _text(in_cluster),
        "kubernetes/jobs/config-maps.yaml": _text(_config_maps(maps)),
        "kubernetes/jobs/example.yaml": _text([_example_job(image, maps)]),
    }


def variables(site: Site) -> dict[str, dict[str, Any]]:
    return {}


def _text(manifests: Iterable[Manifest]) -> str:
    """By way of JSON, so that no value is written as an alias of another."""
    documents = json.loads(json.dumps(list(manifests)))
    return "# Written by `fabricops render`.\n" + yaml.safe_dump_all(documents, sort_keys=False, explicit_start=True)


def _object(version: str, kind: str, name: str, **about: Any) -> Manifest:
    labels = {"app.kubernetes.io/part-of": "fabricops", **about.pop("labels", {})}
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **about, "labels": labels}}


def _config_maps(maps: Mapping[str, Mapping[str, str]], **about: str) -> list[Manifest]:
    return [_object("v1", "ConfigMap", name, **about) | {"binaryData": data} for name, data in maps.items()]


def _account(name: str, namespace: str, resource: str, verbs: list[str]) -> list[Manifest]:
    role = f"{namespace}:{name}"
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
    }
    return [
        _object("v1", "ServiceAccount", name, namespace=namespace),
        _object(f"{_RBAC}/v1", "ClusterRole", role)
        | {"rules": [{"apiGroups": [""], "resources": [resource], "verbs": verbs}]},
        _object(f"{_RBAC}/v1", "ClusterRoleBinding", role) | binding,
    ]


def _workload(kind: str, name: str, namespace: str, agent: str, pod: Manifest, **more: Any) -> Manifest:
    labels = {"app.kubernetes.io/name": name}
    template = {
        "metadata": {"labels": labels, "annotations": {"fabricops/agent": agent, RESIDENT: "true"}},
        "spec": {"serviceAccountName": name, "nodeSelector": {"kubernetes.io/os": "linux"}, **pod},
    }
    spec = {"selector": {"matchLabels": labels}, **more, "template": template}
    return _object("apps/v1", kind, name, namespace=namespace) | {"spec": spec}


def _container(image: str, name: str, *arguments: str) -> Manifest:
    return {
        "name": name,
        "image": image,
        "command": ["python3", "-I", f"{FILES}/{AGENT}", *arguments],
        "securityContext": _NO_RIGHTS,
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "512Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": "fabricops-files", "mountPath": FILES, "readOnly": True}],
    }


def _checker(image: str, role: str, *arguments: str) -> Manifest:
    container = _container(image, _CHECK, role, "$(NODE_NAME)", *arguments)
    container["env"] = [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
    container["volumeMounts"] += [
        {"name": "fabricops-state", "mountPath": STATE},
        *({"name": f"fabricops-{name}", "mountPath": f"{HOST}/{name}", "readOnly": True} for name in _OF_THE_KERNEL),
    ]
    return container


def _files(maps: Iterable[str]) -> Manifest:
    return {"name": "fabricops-files", "projected": {"sources": [{"configMap": {"name": name}} for name in maps]}}


def _volumes(maps: Collection[str]) -> list[Manifest]:
    """All of /dev, since /dev/infiniband comes and goes with its driver, and a mount of it would not follow."""
    return [
        _files(maps),
        {"name": "fabricops-state", "emptyDir": {}},
        *({"name": f"fabricops-{name}", "hostPath": {"path": f"/{name}"}} for name in _OF_THE_KERNEL),
    ]


def _example_job(image: str, maps: Collection[str]) -> Manifest:
    pod = {
        "restartPolicy": "Never",
        "initContainers": [_checker(image, "job")],
        "containers": [{"name": "work", "image": image, "command": ["python3", "-c", "print('your work goes here')"]}],
        "volumes": _volumes(maps),
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "example"},
        "spec": {"template": {"spec": pod}},
    }
