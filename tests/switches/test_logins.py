"""Logins against real sshd and bash. Each runs in namespaces of its own, over the lab's root tree."""

import shlex
import shutil
import subprocess

import pytest

from fabricops.collect.switches import on_switches
from fabricops.intent.inventory import load_inventory
from fabricops.lab.roottree import cached_tree
from fabricops.switches.platform import platform_named
from tests.support.lab import require_level
from tests.support.tools import require

pytestmark = pytest.mark.lab
_SERVE = """set -e
cd "$(dirname "$0")"
mount -t tmpfs tmpfs scratch
mkdir scratch/root scratch/changes scratch/work
mount -t overlay overlay -o "lowerdir=$1,upperdir=scratch/changes,workdir=scratch/work" scratch/root
cp -a files/. scratch/root/etc/ssh
cp files/profile scratch/root/root/.bash_profile
cd scratch/root
mkdir -p dev/pts run/sshd
rm -f dev/null dev/ptmx dev/tty
touch dev/null dev/tty
mount --bind /dev/null dev/null
mount --bind /dev/tty dev/tty
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
exec chroot . /usr/sbin/sshd -i -f /etc/ssh/config
"""


WORKING = {
    "third-key": {"identities": ("other", "stale", "user")},
    "stale-host-key-first": {"known": ("stale", "host")},
    "only-rsa-is-known": {"known": ("rsa",), "server": ("HostKey /etc/ssh/host", "HostKey /etc/ssh/rsa")},
    "coloured-prompt": {"profile": r"PS1='\[\e]0;\u\a\]\[\e[01;32m\]\u@\h\[\e[00m\]:\[\e[38;5;33m\]\w\$ \[\e[0;39m\]'"},
    "prompt-of-two-lines": {"profile": r"echo 'Welcome # $'; PS1='[\w]\n> '"},
}
FAILING = {
    "wrong-keys": ({"identities": ("other", "stale")}, "it refused every key"),
    "wrong-host-key": ({"known": ("stale",)}, "its host key is not the one"),
    "revoked": ({"marker": "@revoked "}, "its host key is unknown"),
    "certified": ({"marker": "@cert-authority "}, "`@cert-authority` is not supported"),
    "sha1": (
        {"known": ("rsa",), "server": ("HostKey /etc/ssh/rsa", "HostKeyAlgorithms ssh-rsa")},
        "`ssh-rsa` with SHA-1",
    ),
    "old-exchange": ({"server": ("HostKey /etc/ssh/host", "KexAlgorithms diffie-hellman-group1-sha1")}, "too old"),
    "dead-proxy": (
        {"serve": "echo no route to the jump host >&2; exit 1"},
        "its proxy said: no route to the jump host",
    ),
}


def build(
    folder,
    known=("host",),
    identities=("user",),
    server=("HostKey /etc/ssh/host",),
    profile="",
    marker="",
    serve=_SERVE,
):
    """One switch's server and client. Returns its line of the inventory."""
    files = shutil.copytree(folder.parent / "keys", folder / "files")
    (folder / "scratch").mkdir()
    (folder / "serve").write_text(serve)
    (files / "profile").write_text(profile)
    settings = [*server, "AuthorizedKeysFile /etc/ssh/user.pub", "StrictModes no", "PasswordAuthentication no"]
    (files / "config").write_text("\n".join(settings))
    (folder / "known").write_text(
        "".join(f"{marker}{folder.name} {(files / f'{key}.pub').read_text()}" for key in known)
    )
    proxy = ["unshare", "--mount", "--net", "--pid", "--kill-child", "sh", folder / "serve", cached_tree().root]
    client = [f"ProxyCommand {shlex.join(map(str, proxy))}", f"UserKnownHostsFile {folder}/known", "User root"]
    (folder / "ssh").write_text("\n".join([*client, *(f"IdentityFile {files / key}" for key in identities)]))
    return f"{folder.name} ansible_ssh_common_args='-F {folder}/ssh'"


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each switch, what three commands gave, or why the login failed."""
    require_level("full")
    top = tmp_path_factory.mktemp("logins")
    (top / "keys").mkdir()
    for name, kind in {"host": "ed25519", "stale": "ed25519", "rsa": "rsa", "user": "ecdsa", "other": "rsa"}.items():
        subprocess.run([require("ssh-keygen"), "-q", "-N", "", "-t", kind, "-f", top / "keys" / name], check=True)
    every = WORKING | {name: how for name, (how, _) in FAILING.items()}
    (top / "hosts").write_text("\n".join(build(top / name, **how) for name, how in every.items()))

    def work(name, session):
        return [tuple(session.run(line)[:2]) for line in ("echo 'a # b $'", "sh -c 'echo no >&2; exit 3'", "true")]

    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("SSH_AUTH_SOCK", raising=False)
        inventory = load_inventory(top, [str(top / "hosts")])
        results, errors = on_switches(inventory, dict.fromkeys(every, platform_named("sonic")), work, 120)
    return results | errors


@pytest.mark.parametrize("name", WORKING)
def test_a_login_that_ssh_would_make(outcomes, name):
    assert outcomes[name] == [(0, "a # b $\n"), (3, "no\n"), (0, "")]


@pytest.mark.parametrize("name", FAILING)
def test_a_login_that_fails_says_why(outcomes, name):
    assert FAILING[name][1] in outcomes[name]
