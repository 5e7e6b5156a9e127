"""What the driver role's modules share. It needs only Python 3.9."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

STATE = "/var/lib/fabricops"


class Refusal(Exception):
    pass


class Host:
    """Files and programs. In check mode nothing is written, and `changed` says that something would be."""

    def __init__(self, module: Any, root: str = "") -> None:
        self.module = module
        self.root = root
        self.changed = False

    @property
    def in_image(self) -> bool:
        return bool(self.module.params.get("in_image"))

    def exists(self, path: str) -> bool:
        return os.path.exists(self.root + path)

    def names(self, folder: str) -> list[str]:
        return sorted(os.listdir(self.root + folder)) if os.path.isdir(self.root + folder) else []

    def content(self, path: str) -> bytes | None:
        try:
            with open(self.root + path, "rb") as stream:
                return stream.read()
        except (FileNotFoundError, NotADirectoryError):
            return None

    def text(self, path: str) -> str:
        return (self.content(path) or b"").decode("utf-8", "replace")

    def write(self, path: str, content: str | bytes | None) -> bool:
        """Replace a file atomically, or with None remove it. True when it was different."""
        data = content.encode() if isinstance(content, str) else content
        if self.content(path) == data:
            return False
        self.changed, place = True, self.root + path
        if self.module.check_mode:
            return True
        if data is None:
            os.unlink(place)
            return True
        os.makedirs(os.path.dirname(place), 0o755, exist_ok=True)
        with open(f"{place}.fabricops~", "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fchmod(stream.fileno(), 0o644)
            os.fsync(stream.fileno())
        os.replace(f"{place}.fabricops~", place)
        return True

    def has(self, program: str) -> str | None:
        return self.module.get_bin_path(program)

    def ask(self, program: str, *words: str) -> tuple[int, str]:
        """The exit status; and standard output, followed by standard error if that is not 0."""
        path = self.has(program)
        if not path:
            return 127, f"{program} is not installed"
        status, stdout, stderr = self.module.run_command(
            [path, *words], environ_update={"LC_ALL": "C"}, expand_user_and_vars=False
        )
        return status, stdout + stderr if status else stdout

    def run(self, program: str, *words: str) -> str:
        status, said = self.ask(program, *words)
        if status:
            raise Refusal(f"`{' '.join([program, *words])[:200]}` exited with {status}: {said.strip()[-600:]}")
        return said

    def owe(self, duty: str) -> None:
        """Record work that has to follow a change, so that a run which is killed in between leaves it to the next."""
        self.write(f"{STATE}/driver-owes-{duty}", "")

    def owes(self, duty: str) -> bool:
        return self.exists(f"{STATE}/driver-owes-{duty}")

    def settle(self, duty: str, work: Callable[[], None]) -> None:
        if self.owes(duty):
            if not self.module.check_mode:
                work()
            self.write(f"{STATE}/driver-owes-{duty}", None)

    def rebuild_initramfs(self) -> None:
        """It holds copies of mlx5_core and of its options, which win over those on disk."""
        if self.has("update-initramfs"):
            self.run("update-initramfs", "-u", "-k", "all")
        elif self.has("dracut"):
            self.run("dracut", "--force", "--regenerate-all", *["--no-hostonly"] * self.in_image)


def answer(module: Any, work: Callable[[Host], dict[str, Any] | None]) -> None:
    host = Host(module)
    os.environ["PATH"] = f"/usr/local/sbin:{os.environ.get('PATH', os.defpath)}"
    try:
        result = work(host) or {}
    except (Refusal, OSError) as error:
        module.fail_json(msg=str(error), changed=host.changed)
    module.exit_json(changed=host.changed, **result)
