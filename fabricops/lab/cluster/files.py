"""The units and settings of the control plane and of a node. Pods are on the management network, by macvlan."""

from __future__ import annotations

import json

from fabricops.lab.cluster.programs import BIN, IN_HOST, SANDBOX_IMAGE
from fabricops.lab.machine.parts.net import MANAGEMENT

KUBECONFIG = "/root/.kube/config"
AUTHORITY = "/var/lib/kubernetes/apiserver.crt"
SERVER_UNITS = ("etcd", "kube-apiserver")
CONTROL_UNITS = ("kube-controller-manager", "kube-scheduler")

_STATE = "/var/lib/kubernetes"
# The API server has the address of its own Service, so pods reach it without kube-proxy.
_PODS = "100.64"
_API = f"{_PODS}.0.1"
_ETCD = "http://127.0.0.1:2379"
_CONTAINERD = f"""version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{SANDBOX_IMAGE}"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
cni.bin_dir = "{BIN}"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options.BinaryName = "/usr/local/sbin/runc-in-lab"
"""
# A lab host has no CAP_MKNOD, so it cannot give it to a container, as containerd does by default.
_RUNC = f"""#!/bin/sh
for word; do
    [ "$before" = --bundle ] && sed -i 's/"CAP_MKNOD",//g' "$word/config.json"
    before=$word
done
exec {BIN}/runc "$@"
"""
# A lab host has no kernel log and shows no processor, and the kubelet wants both. It also insists on three of the
# kernel's parameters, which the host cannot set, so it is shown plain files in their place.
_BEFORE_KUBELET = """#!/bin/sh
ln -sf null /dev/kmsg
mkdir -p /var/lib/kubelet/device-plugins/lab  # with nothing there, it would take the node's GPUs away at a reboot
cd /sys/devices/system/cpu && mkdir -p cpu0/topology
for file in online cpu0/topology/core_id cpu0/topology/physical_package_id; do echo 0 > $file; done
for each in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
    file=$(mktemp -p /run) && echo ${each#*=} > $file && mount --bind $file /proc/sys/${each%=*}
done
"""
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "resolvConf": "",
    "evictionHard": {"memory.available": "0%"},
    "imageGCHighThresholdPercent": 100,
    # It shares this machine's kernel, whose control groups, firewall and parameters it must leave alone.
    "featureGates": {"KubeletInUserNamespace": True},
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
}


def _unit(name: str, flags: str, more: str = "", after: str = "") -> dict[str, str]:
    service = f"ExecStart={BIN}/{name} {flags}\nRestart=always\n{more}"
    text = f"[Unit]\nAfter={after}\nStartLimitIntervalSec=0\n[Service]\nRestartSec=1\nTimeoutStopSec=2\n{service}\n"
    return {f"/etc/systemd/system/{name}.service": f"{text}[Install]\nWantedBy=multi-user.target\n"}


def control_plane(address: str, token: str) -> dict[str, str]:
    """Privileged pods are refused: they could write to the real /sys."""
    key, client = f"{_STATE}/accounts.key", f"--kubeconfig={KUBECONFIG} --secure-port=0 --leader-elect=false"
    server = (
        f"--etcd-servers={_ETCD} --cert-dir={_STATE} --secure-port=443 --advertise-address={address}"
        f" --endpoint-reconciler-type=none --service-cluster-ip-range={_PODS}.0.0/24 --allow-privileged=false"
        f" --token-auth-file={_STATE}/tokens.csv --authorization-mode=RBAC --service-account-issuer=https://lab"
        f" --service-account-key-file={key} --service-account-signing-key-file={key}"
        " --kubelet-preferred-address-types=InternalIP"
    )
    before = f"ExecStartPre=ip address replace {_API}/16 dev {MANAGEMENT}\n"
    before += f"ExecStartPre=sh -c 'test -e {key} || ssh-keygen -q -t ecdsa -m PEM -N \"\" -f {key}'"
    # On a busy machine a node may be late, and must not be taken for lost.
    manager = f"--root-ca-file={AUTHORITY} --service-account-private-key-file={key} --node-monitor-grace-period=1h"
    return {
        f"{_STATE}/tokens.csv": f"{token},admin,1,system:masters\n",
        **_unit("etcd", f"--data-dir={_STATE}/etcd --listen-client-urls={_ETCD} --advertise-client-urls={_ETCD}"),
        **_unit("kube-apiserver", server, before, "etcd.service"),
        **_unit("kube-controller-manager", f"{client} {manager}"),
        **_unit("kube-scheduler", client),
    }


def node(name: str, address: str, seat: int) -> dict[str, str]:
    """containerd's overlays cannot lie on the host's own, so they are in memory, and it gets its image at each boot."""
    pool = {"subnet": f"{_PODS}.0.0/16", "rangeStart": f"{_PODS}.{seat}.1", "rangeEnd": f"{_PODS}.{seat}.254"}
    addresses = {"type": "host-local", "ranges": [[pool]], "dataDir": "/run/cni"}
    network = {"cniVersion": "0.4.0", "name": "lab", "type": "macvlan", "master": MANAGEMENT, "ipam": addresses}
    store = "/var/lib/containerd"
    runtime = (
        f"Type=notify\nDelegate=yes\nTimeoutStartSec=300\n"
        f"ExecStartPre=sh -c 'mountpoint -q {store} || mount --mkdir -t tmpfs tmpfs {store}'\n"
        f"ExecStartPost={BIN}/ctr --namespace k8s.io images import {IN_HOST}/image.tar"
    )
    flags = f"--config=/etc/kubelet.json --kubeconfig={KUBECONFIG} --node-ip={address} --hostname-override={name}"
    return {
        "/etc/containerd/config.toml": _CONTAINERD,
        "/etc/cni/net.d/lab.conf": json.dumps(network),
        "/etc/kubelet.json": json.dumps(_KUBELET),
        "/usr/local/sbin/runc-in-lab": _RUNC,
        "/usr/local/sbin/kubelet-in-lab": _BEFORE_KUBELET,
        **_unit("containerd", "", runtime),
        **_unit("kubelet", flags, "ExecStartPre=/usr/local/sbin/kubelet-in-lab", "containerd.service"),
    }


def kubeconfig(address: str, token: str, context: str) -> dict[str, str]:
    cluster = {"server": f"https://{address}", "certificate-authority": f"{IN_HOST}/authority.crt"}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": context, "context": {"cluster": "lab", "user": "admin"}}],
        "current-context": context,
    }
    return {KUBECONFIG: json.dumps(document)}
