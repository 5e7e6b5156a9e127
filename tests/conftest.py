import os
import signal
import tempfile
from pathlib import Path

import pytest

from fabricops.system.process import tool_path

_HERE = Path(__file__).resolve().parent

# The fixtures of every module in tests/support are available to all tests.
pytest_plugins = [f"tests.support.{path.stem}" for path in sorted(_HERE.glob("support/[!_]*.py"))]

pytest.register_assert_rewrite("tests.support")

os.environ["FABRICOPS_DEBUG"] = "1"  # a check that crashes fails the test, and does not become `unknown`
os.environ["PATH"] = tool_path()

# A shell starts background jobs with Ctrl-C ignored, and the programs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A lab is tens of thousands of small files, which memory makes and removes far faster than a disk.
if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK):
    _memory = os.statvfs("/dev/shm")
    if _memory.f_bavail * _memory.f_frsize > 8e9 and not _memory.f_flag & os.ST_NOEXEC:
        os.environ["TMPDIR"] = tempfile.tempdir = "/dev/shm"


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left with one at the end."""
    longest = ["test_drill", "test_guests", "test_installed", "test_in_lab", "test_scenarios", "test_real_opensm"]
    longest += ["test_real_netbox", "test_rollout_under_slurm", "test_blame", "test_gateways", "test_releases"]
    longest += ["test_trace", "test_secrets", "test_properties"]
    items.sort(key=lambda item: longest.index(item.path.stem) if item.path.stem in longest else len(longest))


@pytest.fixture(scope="session")
def corpus():
    """The folder of captures from real clusters, which is not part of the repository."""
    folder = Path(os.environ.get("FABRICOPS_CORPUS", _HERE.parents[1] / "shared" / "corpus"))
    if not folder.is_dir():
        pytest.skip("the corpus of real captures is absent")
    return folder
