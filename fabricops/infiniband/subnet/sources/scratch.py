"""The private files of one reading of a subnet: the cache of its discovery, and the keys for the tools.

Both are secret, since a port's record in the cache has its M_Key. No key goes on a command line.
"""

from __future__ import annotations

import contextlib
import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

    from fabricops.probe.recorder import Recorder


@contextlib.contextmanager
def scratch(host: Recorder) -> Iterator[str | None]:
    """A folder that only this user can enter; None where none can be made.

    Its files are gone afterwards, so commands stay in the record without the options that name them.
    """
    import shutil
    import tempfile

    try:
        folder = tempfile.mkdtemp(prefix="fabricops-")
    except OSError:
        yield None
        return
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        option, commands = re.compile(rf" --[a-z-]+ {re.escape(folder)}/\S+"), host.record["commands"]
        for command in list(commands):
            commands[option.sub("", command)] = commands.pop(command)


def write_keys(folder: str, name: str, keys: Mapping[str, str]) -> str | None:
    """A configuration file of infiniband-diags that has these keys."""
    path = os.path.join(folder, name)
    with contextlib.suppress(OSError):
        with open(path, "w") as file:
            file.writelines(f"{key}={value}\n" for key, value in keys.items())
        return path
    return None
