"""A routed switch: a network namespace with FRR, and running a program in it."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from fabricops.lab.full import boot, cgroups
from fabricops.lab.programs import LabError
from fabricops.model.evidence import Output
from fabricops.system import process

MTU = 9216
_NAMESPACES = ("unshare", "--mount", "--uts", "--ipc", "--net", "--pid", "--fork", "--kill-child")
# It runs as the first process of those namespaces, so its settings are those of its own network alone.
_BOOT = r"""[ $$ = 1 ]
group=$1 disk=$2 name=$3 links=$4; shift 4
echo 1 > "$group/cgroup.procs"
mount -t proc proc /proc
for setting in ipv4/ip_forward=1 ipv6/conf/all/forwarding=1 ipv4/fib_multipath_hash_policy=1 \
    ipv6/conf/default/accept_dad=0 ipv4/conf/all/rp_filter=0 ipv4/conf/default/rp_filter=0; do
  echo "${setting#*=}" > "/proc/sys/net/${setting%=*}"
done
printf %s "$links" | ip -batch -
cd "$disk"
mount -t proc -o ro proc proc
mount -t tmpfs tmpfs run
mount -t tmpfs tmpfs dev
for device in null urandom; do touch dev/$device; mount --bind /dev/$device dev/$device; done
exec chroot . "$@" sh -ec '
  hostname "$0"
  install -d -o frr -g frr /run/frr /var/tmp/frr
  chown -R frr:frr /etc/frr
  echo "service integrated-vtysh-config" > /etc/frr/vtysh.conf
  for daemon in zebra bgpd; do /usr/lib/frr/$daemon -d -F datacenter -P 0; done
  touch /started
  while :; do sleep 3600 & wait; done' "$name"
"""


def start(lab_id: str, name: str, disk: Path, far_ends: Mapping[str, str]) -> subprocess.Popen[bytes]:
    """From the supervisor's folder of disks. `far_ends` names the lab's end of each port."""
    group = cgroups.host_group(lab_id, name) / "init.scope"
    group.mkdir(parents=True)
    for part in ("root", "changes", "work"):
        (disk / part).mkdir(parents=True)
    boot.mount(
        "overlay", disk / "root", "overlay", options=f"lowerdir=tree,upperdir={disk}/changes,workdir={disk}/work"
    )
    lines = ["link set lo up"]
    for port, far in far_ends.items():
        lines += [
            f"link add {port} mtu {MTU} type veth peer name {far} mtu {MTU} netns ./network",
            f"link set {port} up",
        ]
    arguments = [str(group), str(disk / "root"), name, "\n".join([*lines, ""]), *boot.WITHOUT_KERNEL_POWERS]
    return subprocess.Popen([*_NAMESPACES, "sh", "-ec", _BOOT, "sh", *arguments], stdin=subprocess.DEVNULL)


def run(lab_id: str, name: str, argv: Sequence[str], stdin: str = "") -> Output:
    pid = cgroups.init_process(cgroups.host_group(lab_id, name))
    if pid is None:
        raise LabError(f"the lab's switch {name} is not running")
    enter = ["nsenter", f"--target={pid}", "--mount", "--uts", "--ipc", "--net", "--pid", "--root", "--wd"]
    inside = [
        "/usr/bin/env",
        "--ignore-environment",
        "PATH=/usr/sbin:/usr/bin",
        "HOME=/root",
        *boot.WITHOUT_KERNEL_POWERS,
    ]
    return process.run([*enter, *inside, *argv], timeout_s=120, stdin=stdin)


def must(lab_id: str, name: str, argv: Sequence[str], stdin: str = "") -> str:
    output = run(lab_id, name, argv, stdin)
    if output.status != 0:
        raise LabError(f"on {name}, `{' '.join(argv)}` failed: {(output.stderr or output.stdout).strip()[-600:]}")
    return output.stdout
