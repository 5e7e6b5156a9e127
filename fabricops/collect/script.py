"""The probe as one script for a host's Python, and the answer that comes back."""

from __future__ import annotations

import binascii
import json
import zlib
from collections.abc import Mapping
from functools import cache
from typing import Any

from fabricops.model.evidence import Output
from fabricops.model.limits import DEVICE_OUTPUT_BYTES, MIB
from fabricops.probe.bundle import module_sources
from fabricops.system.ssh import complaint

# Login scripts may print anything, so the answer stands between two marks.
_BEGIN, _END = "<fabricops-probe>", "</fabricops-probe>"

# Parsed by any Python 3, so that an old one can say that it is too old.
LOADER = """
import sys
if sys.version_info < (3, 9):
    sys.exit("Python 3.9 is needed, and this is %d.%d: set ansible_python_interpreter" % sys.version_info[:2])
import binascii, json, os, zlib
from importlib.machinery import ModuleSpec

class Bundle:
    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name in SOURCES else None
    def create_module(self, spec):
        return None
    def exec_module(self, module):
        exec(compile(SOURCES[module.__name__], module.__name__, "exec"), module.__dict__)

sys.meta_path.insert(0, Bundle())
"""
_BOOTSTRAP = f"""{LOADER}from fabricops.probe.main import probe
answer = zlib.compress(json.dumps(probe(json.loads(REQUEST)), separators=(",", ":")).encode(), 3)
sys.stdout.write("\\n{_BEGIN}" + binascii.b2a_base64(answer, newline=False).decode() + "{_END}\\n")
sys.stdout.flush()
os._exit(0)  # a reading may still hang
"""


@cache
def _modules(readings: tuple[str, ...]) -> bytes:
    return f"SOURCES = {module_sources(['fabricops.probe.main', *readings])!a}\n".encode()


def probe_script(request: Mapping[str, Any]) -> bytes:
    """What `python3 -` takes on its standard input, which keeps a request's secrets off the command line."""
    modules = _modules(tuple(module for module, _ in request["readings"]))
    return modules + f"REQUEST = {json.dumps(request)!a}{_BOOTSTRAP}".encode()


def read_answer(output: Output) -> dict[str, Any]:
    """The record that the probe sent, or one that says why there is none."""
    packed, ended, _ = output.stdout.partition(_BEGIN)[2].partition(_END)
    if not ended:
        return {"error": why_no_answer(output)}
    try:
        inflater = zlib.decompressobj()
        data = inflater.decompress(binascii.a2b_base64(packed), DEVICE_OUTPUT_BYTES)
        if inflater.unconsumed_tail:
            return {"error": f"its answer is larger than the limit of {DEVICE_OUTPUT_BYTES // MIB} MiB"}
        record = json.loads(data)
    except (ValueError, zlib.error):
        record = None
    return record if isinstance(record, dict) else {"error": "its answer was garbled"}


def why_no_answer(output: Output) -> str:
    if "Host key verification failed" in output.stderr:
        how = "has changed" if "HAS CHANGED" in output.stderr else "is not known"
        return f"its SSH host key {how}: check it, and put it in known_hosts"
    return complaint(output.stderr) or f"the probe ended with status {output.status} and no answer"
