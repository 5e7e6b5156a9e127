"""The checker's `__main__`. Python keeps no bytecode for a zip file, so this keeps it, in a file beside the checker.

The checker is a line that names Python, a line of JSON with the expectations, and then the zip file.
"""

from __future__ import annotations

import contextlib
import gc
import io
import marshal
import os
import sys
import zlib
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class _Compiled:
    def __init__(self, modules: dict[str, bytes]) -> None:
        self._modules = modules

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in self._modules else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(self._modules[module.__name__]), vars(module))


def _compile(archive: str) -> dict[str, bytes]:
    import zipfile

    with zipfile.ZipFile(archive) as files:
        sources = {name: files.read(name) for name in files.namelist()}
    return {
        name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): marshal.dumps(
            compile(source, name, "exec", dont_inherit=True, optimize=2)
        )
        for name, source in sources.items()
    }


def _modules(archive: str, program: bytes) -> dict[str, bytes]:
    # By content, so that bytecode which was made in an image still serves on the nodes that boot it.
    stamp = (sys.version, len(program), zlib.crc32(program))
    cache = os.path.join(os.path.dirname(archive), f".{os.path.basename(archive)}.compiled")
    try:
        with open(cache, "rb") as stream:
            if os.fstat(stream.fileno()).st_uid in (0, os.stat(archive).st_uid):
                kept, modules = marshal.loads(stream.read())
                if kept == stamp:
                    return dict(modules)
    except (OSError, ValueError, EOFError, TypeError):
        pass
    compiled = _compile(archive)
    part = f"{cache}.{os.getpid()}"
    try:
        with open(part, "xb") as written:
            written.write(marshal.dumps((stamp, compiled)))
        os.replace(part, cache)
    except OSError:  # as for a monitoring user, who then compiles at every run
        with contextlib.suppress(OSError):
            os.unlink(part)
    return compiled


def _boot() -> int:
    archive = os.path.realpath(sys.argv[0])
    called = os.path.basename(sys.argv[0])
    # Slurm passes no arguments, so it runs links with these names.
    arguments = [called, *sys.argv[1:]] if called in ("prolog", "health") else sys.argv[1:]
    try:
        with open(archive, "rb") as stream:
            _, header, program = stream.readline(), stream.readline(), stream.read()
        sys.meta_path.insert(0, _Compiled(_modules(archive, program)))
        from fabricops.node_check.main import main

        return main(arguments, header)
    except Exception as error:  # a broken checker must drain nothing
        kind = "" if hasattr(error, "exit_status") else f"{type(error).__name__}: "  # our own errors name their cause
        print(f"UNKNOWN: the checker could not run: {kind}{error}")
        return 0 if arguments[:1] in (["prolog"], ["health"]) else 3


if __name__ == "__main__":
    gc.disable()
    sys.stdout = _said = io.StringIO()
    _status = _boot()
    # A log that is closed, or on a full disk, must not fail a job.
    with contextlib.suppress(OSError), open(1, "w", encoding="utf-8", errors="replace") as _output:
        _output.write(_said.getvalue())
    os._exit(_status)  # a reading may still hang
