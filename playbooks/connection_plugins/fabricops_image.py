"""An Ansible connection to an image's root tree on this machine, from which nothing reaches the machine itself."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: fabricops_image
short_description: Run tasks inside an image's root tree
description:
  - Unlike a plain chroot, each command has its own processes, mounts and host name, sees no device and no systemd,
    and cannot set the kernel's parameters, load a module or change the network. What it starts ends with it.
  - This guards against what packages' scripts do by habit. It is no sandbox for an image that you do not trust.
extends_documentation_fragment: [connection_pipelining]
options:
  root:
    description: The folder that is the image's root.
    type: str
    vars: [{name: image_root}]
"""

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_NAMESPACES = ("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child")
# The network is the machine's, for the repositories, and so the image needs the machine's name servers.
_ENTER = r"""
set -e
cd "$1"
inside="setpriv --inh-caps=-all --bounding-set=-all,+chown,+dac_override,+fowner,+fsetid,+kill,+setgid,+setuid"
inside="$inside,+setpcap,+setfcap,+sys_chroot,+mknod,+audit_write chroot ."
mount --no-mtab -t proc -o ro proc proc
mount --no-mtab -t tmpfs -o ro tmpfs sys
for folder in dev run; do mount --no-mtab -t tmpfs -o mode=755 tmpfs $folder; done
for device in null zero full random urandom; do : >dev/$device; mount --no-mtab --bind /dev/$device dev/$device; done
mkdir -m 1777 dev/shm run/lock
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin; ln -s fd/1 dev/stdout; ln -s fd/2 dev/stderr
if [ -e /etc/resolv.conf ]; then
    resolver=$($inside readlink -m /etc/resolv.conf </dev/null)
    case $resolver in
    /run/*) install -D -m 644 /etc/resolv.conf ".$resolver" ;;
    *) [ ! -f ".$resolver" ] || mount --no-mtab --bind -o ro /etc/resolv.conf ".$resolver" ;;
    esac
fi
shift
exec $inside "$@"
"""


class Connection(ConnectionBase):
    transport = "fabricops_image"
    has_pipelining = True
    has_tty = False

    def _connect(self) -> Connection:
        if not self.get_option("root"):
            raise AnsibleConnectionFailure("say where the image's root is, with -e image_root=DIR")
        root = self._root = Path(self.get_option("root")).expanduser().resolve()
        for name in ("etc", "usr", "tmp", "proc", "sys", "dev", "run"):
            if (root / name).is_symlink() or not (root / name).is_dir():
                raise AnsibleConnectionFailure(f"{root} is not the root of an image: it has no folder {name}")
            if name in ("etc", "usr") and (root / name).samefile(f"/{name}"):
                raise AnsibleConnectionFailure(f"{root} is not an image: its {name} is this machine's own")
        if os.geteuid():
            raise AnsibleConnectionFailure("only root can change an image")
        self._connected = True
        return self

    def _run(self, argv: list[str], stdin: bytes | None) -> tuple[int, bytes, bytes]:
        proxies = {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}
        environment = {"PATH": _PATH, "HOME": "/root", "LANG": "C.UTF-8", "SYSTEMD_OFFLINE": "1", **proxies}
        command = [*_NAMESPACES, "sh", "-c", _ENTER, "sh", str(self._root), *argv]
        done = subprocess.run(command, input=stdin or b"", capture_output=True, env=environment, umask=0o022)
        return done.returncode, done.stdout, done.stderr

    def _must(self, argv: list[str], stdin: bytes | None = None) -> bytes:
        status, stdout, stderr = self._run(argv, stdin)
        if status:
            raise AnsibleError(f"in the image, {argv[0]} failed: {stderr.decode(errors='replace').strip()}")
        return stdout

    def exec_command(self, cmd: str, in_data: bytes | None = None, sudoable: Any = True) -> tuple[int, bytes, bytes]:
        super().exec_command(cmd, in_data=in_data, sudoable=sudoable)
        return self._run(["/bin/sh", "-c", cmd], in_data)

    def put_file(self, in_path: str, out_path: str) -> None:
        """From inside, where a link that starts with a slash still leads into the image."""
        super().put_file(in_path, out_path)
        self._must(["dd", f"of={out_path}", "bs=1M"], Path(in_path).read_bytes())

    def fetch_file(self, in_path: str, out_path: str) -> None:
        super().fetch_file(in_path, out_path)
        Path(out_path).write_bytes(self._must(["cat", "--", in_path]))

    def close(self) -> None:
        self._connected = False
