"""`diagnose` on logs alone."""

import gzip
import json
import random

import pytest

from fabricops.diagnose import scanning
from fabricops.model.errors import InputError
from fabricops.model.sections.cabling import End
from fabricops.workflows.diagnose import diagnose
from fabricops.workflows.workspace import Workspace
from tests.support.cli import fabricops
from tests.support.job_logs import PREFIXES, VERSIONS, completion, host_address, port_event, warning, watchdog
from tests.support.schemas import conforms

A, B, C = (End(f"gpu0000{number}", "rail1") for number in (1, 2, 3))
STARTED = "gpu00001:1:2 [0] NCCL INFO comm 0x5 rank 0 nranks 16 cudaDev 0 busId 18000 - Init COMPLETE"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 20.00 MiB"


def using(nic, devices=("mlx5_5",)):
    listed = " ".join(f"[{number}]{name}:1/IB" for number, name in enumerate(devices))
    return f"{nic.device}:1:2 [0] NCCL INFO NET/IB : Using {listed} [RO]; OOB eth0:{host_address(nic.device)}<0>"


USING = [using(A), using(B), using(C)]


@pytest.fixture
def summary(tmp_path):
    def of(content, name="job.log"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else "\n".join(content).encode())
        return diagnose(Workspace(), [tmp_path / name], None).extra["summary"]

    return of


def test_every_real_log(corpus):
    expected = json.loads((corpus / "job-logs/expected.json").read_text())
    assert expected.keys() == {path.name for path in corpus.glob("job-logs/*.log")}
    for name, label in expected.items():
        found, named = diagnose(Workspace(), [corpus / "job-logs" / name], None).extra["summary"], label["named"]
        assert (found["kind"], found["cause"]) == (label["kind"], label["cause"]), name
        assert found["hosts"] == named.get("hosts", [named[key] for key in ("host", "peer_host") if key in named]), name
        devices = named.get("devices", [named[key] for key in ("device", "peer_device") if key in named])
        assert found["devices"] == sorted(devices), name
        assert found["ranks"] == named.get("ranks", [named["rank"]] if "rank" in named else []), name
        assert "peer" not in named or named["peer"] in found["peers"], name


@pytest.mark.parametrize("version", VERSIONS)
def test_the_nic_that_two_pairs_share_in_every_version_behind_every_prefix(summary, version):
    lines = [
        *USING,
        completion(version, A, B, True),
        completion(version, B, C, True),
        completion(version, C, B, True, 5),
    ]
    for prefix in PREFIXES:
        found = summary([prefix + line for line in lines])
        assert (found["kind"], found["suspects"]) == ("path", ["gpu00002:mlx5_5" if version >= 22 else "gpu00002"])


@pytest.mark.parametrize(
    ("lines", "cause", "hosts"),
    [
        # A dead process makes its peers' retries run out, but not those towards other hosts, and takes no port down.
        ([*USING, completion(23, A, B, False), f"[gpu00002:0]:{OUT_OF_MEMORY}"], "out-of-memory", ["gpu00002"]),
        ([*USING, completion(23, A, B, False), f"[gpu00003:0]:{OUT_OF_MEMORY}"], "no-answer", ["gpu00001", "gpu00002"]),
        (["[rank3]: ValueError: no batch", port_event(23, B)], "port-down", ["gpu00002"]),
        ([watchdog(3), f"[rank3]: {OUT_OF_MEMORY}"], "timeout-only", []),
        ([watchdog(3), f"[rank4]: {OUT_OF_MEMORY}"], "out-of-memory", []),
        ([STARTED, "[rank0]: KeyError: 'loss'", watchdog(3)], "exception", ["gpu00001"]),
        (["ImportError: no apex", STARTED, completion(23, A, B, False)], "no-answer", ["gpu00001"]),
        ([watchdog(3), "[rank4]: RuntimeError: [gloo/pair.cc:534] Connection closed by peer"], "timeout-only", []),
        (["slurmstepd-n7: error: Detected 1 oom_kill event in StepId=4.0.", watchdog(1)], "out-of-memory", ["n7"]),
        (["NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus.", watchdog(1)], "gpu-fault", []),
        ([completion(23, A, B, False, 5)], "aborted", ["gpu00001"]),
        (
            [STARTED, "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***"],
            "aborted",
            [],
        ),
        # A port that the job does not use, and a flap that it survived.
        ([*USING, STARTED, port_event(23, End("gpu00002", "rail2"))], "none", []),
        (
            [port_event(30, C, seconds=-9000), port_event(30, C, "port active", -8990), completion(30, A, B, False)],
            "no-answer",
            ["gpu00001"],
        ),
        (
            [warning(30, "n1", "NET/IB : mlx5_0:1 async fatal event: local catastrophic error")],
            "adapter-failed",
            ["n1"],
        ),
        (
            [warning(30, "n1", "NET/IB : mlx5_0:1 async fatal event on QP (0x7): local work queue catastrophic error")],
            "queue-error",
            ["n1"],
        ),
        ([warning(21, "n1", "Call to ibv_modify_qp failed with error Invalid argument errno 22")], "gid-index", ["n1"]),
        (
            [STARTED, "n1:1:2 [0] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, retrying 1/34"],
            "none",
            [],
        ),
        (
            [warning(21, "n1", "socketStartConnect: Connect to 10.0.0.2<3> failed : Connection refused")],
            "peer-gone",
            ["n1"],
        ),
        (
            [warning(21, "n1", "NET/IB : Can't connect net devices with different link_layer")],
            "link-layers-mixed",
            ["n1"],
        ),
        ([using(A, "ab"), using(B, "a"), using(C, "ab"), STARTED], "missing-nic", ["gpu00002"]),
        (
            ["n1:1:2 [0] NCCL INFO Using network Socket", "n1:1:2 [0] NCCL INFO comm 0x5 rank 0 nRanks 8 nNodes 1"],
            "no-error",
            [],
        ),
        (["ImportError: no apex", STARTED, watchdog(3)], "timeout-only", []),
        (["KeyError: 'x'", STARTED, "failed (exitcode: 1) local_rank: 0"], "exception", []),
        (["Error: retrying the upload", "Error: no such bucket", watchdog(3)], "timeout-only", []),
        (
            ["[rank9]: RuntimeError: CUDA error: unspecified launch failure", completion(23, A, B, False)],
            "no-answer",
            ["gpu00001"],
        ),
        ([port_event(23, B).replace(" ", "\xa0")], "port-down", ["gpu00002"]),
        (["epoch 1 done"], "no-error", []),
    ],
)
def test_the_first_error_is_told_from_the_cascade(summary, lines, cause, hosts):
    found = summary(lines)
    assert (found["cause"], found["hosts"]) == (cause, hosts)


def test_retries_towards_a_process_that_the_first_failure_ended_blame_nobody_else(summary):
    lines = [*USING, completion(30, C, A, False, seconds=35), completion(30, A, B, False)]
    assert summary(lines)["hosts"] == ["gpu00001", "gpu00002"]


def test_lines_that_ran_into_each_other(summary):
    lines = [
        *USING,
        f"{completion(23, A, B, False)} {completion(23, C, B, False)}",
        "3%|#| 9it/s" + completion(23, B, A, False),
    ]
    assert summary(lines)["suspects"] == ["gpu00002:mlx5_5"]


def test_any_size_of_block_gives_the_same_lines(tmp_path, monkeypatch):
    lines = [
        "step 1\rstep 2",
        "ncclSystemError: x",
        "Last error:",
        "Bootstrap : no socket interface found",
        "step 3",
        STARTED,
    ]
    for ending in ("\n", "\r\n"):
        (tmp_path / "log").write_text(ending.join(lines), newline="")
        for size in (*range(1, 130), 4096):
            monkeypatch.setattr(scanning, "_BLOCK", size)
            assert list(scanning.scan(tmp_path / "log")) == [*lines[1:4], STARTED], size


def test_packed_zeroed_and_endless_lines(summary):
    event = port_event(23, B).encode()
    assert summary(gzip.compress(event), "job.log.gz")["hosts"] == ["gpu00002"]
    assert summary(b"\0" * 300_000 + event + b"\xff\xfe\n")["hosts"] == ["gpu00002"]
    assert summary(b"x" * 2_000_000 + b" " + event + b" " + b"y" * 1000)["hosts"] == ["gpu00002"]


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (b"", "job.log", "is empty"),
        (random.Random(1).randbytes(100_000), "core", "is no text log"),
        (STARTED.encode("utf-16"), "job.log", "UTF-16"),
        (gzip.compress(STARTED.encode() * 99, mtime=0)[:-20], "job.log.gz", "ended before"),
    ],
    ids=["empty", "binary", "utf-16", "packed and cut"],
)
def test_what_is_no_log_gets_a_named_error(summary, content, name, said):
    with pytest.raises(InputError, match=said):
        summary(content, name)


def test_a_log_that_is_cut_or_shredded_still_gets_an_answer(summary):
    whole = "\n".join([*USING, *(completion(each, A, B, True) for each in VERSIONS), watchdog(1)]).encode()
    for length in range(1, len(whole), 11):
        assert summary(whole[:length])["kind"] in ("path", "undecided"), length
    for chance in map(random.Random, range(100)):
        pieces = [whole[start : start + 70] for start in range(0, len(whole), 70)]
        chance.shuffle(pieces)
        assert summary(b"".join(pieces))["kind"] not in ("link", "not-network", "healthy")


def test_the_command(tmp_path):
    (tmp_path / "logs").mkdir()
    for name, text in {"0.log": watchdog(0), "1.log": port_event(30, B) + "\x1b]0;title\x07", "2.log": ""}.items():
        (tmp_path / "logs" / name).write_text(text)
    result = fabricops("diagnose", "logs", cwd=tmp_path)
    assert (result.status, "\x1b" in result.stdout) == (1, False)
    assert result.stdout.startswith("LINK: a port lost its link; reported by gpu00002:mlx5_5\n")
    result = fabricops("diagnose", "logs/0.log", "--format", "json", cwd=tmp_path)
    assert (result.status, conforms(result.json, "diagnose")["summary"]["ranks"]) == (3, [0])
    assert conforms(result.json, "report")["findings"][0]["evidence"] == watchdog(0)
