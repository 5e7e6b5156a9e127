"""`diagnose`: its speed on a large log against grep, and how often it names the right cable in simulated failures."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import FABRICOPS, Row, at_most, side_by_side
from benchmarks.sites import write_site
from fabricops.diagnose.addresses import AddressBook
from fabricops.diagnose.diagnosis import diagnosis
from fabricops.diagnose.locating import Locator
from fabricops.diagnose.log import Log
from fabricops.intent.site import load_site
from fabricops.model.sections.cabling import End
from tests.support import job_logs
from tests.support.sites import facts_of

_LOG_BYTES = 2_000_000_000
_FIRST_SEED = 100_000  # the thresholds of `diagnose` were chosen on the seeds from 0, which the tests use
_NCCL_LINES = (
    "Channel 03/0 : 17[1] -> 25[1] [send] via NET/IB/1/GDRDMA",
    "AllReduce: opCount 3f2 sendbuff 0x7f3a1c000000 recvbuff 0x7f3a1c000000 count 4096 datatype 7 op 0 root 0",
    "comm 0x55629db45410 rank 17 nranks 512 cudaDev 1 nvmlDev 1 busId 81000 commId 0x4f7e93 - Init COMPLETE",
)


def _training_line(chance: random.Random, step: int) -> str:
    if step % 2:
        loss = chance.random() * 4
        return f"{step % 64:3}: [rank{step % 512}]: Epoch 3 step {step} loss={loss:.4f} lr=1.2e-04 tokens/s=18211\n"
    return (
        f"{step % 64:3}: [2026-02-02 12:15:29] iteration {step}/993410 | elapsed time per iteration (ms):"
        f" {chance.random() * 999:.1f} | throughput per GPU (TFLOP/s/GPU): 412.3 | lm loss: {chance.random():.6E} |\n"
    )


def _write_log(path: Path) -> None:
    chance = random.Random(1)
    lines = [_training_line(chance, step) for step in range(192_000)]
    for number in range(0, len(lines), 1000):
        lines[number] = f"  7: gpu{number // 1000 % 64:05}:4121:4188 [1] NCCL INFO {chance.choice(_NCCL_LINES)}\n"
    block = "".join(lines).encode()
    with path.open("wb") as stream:
        for _ in range(-(-_LOG_BYTES // len(block))):
            stream.write(block)
        stream.write(job_logs.port_event(30, End("gpu00007", "rail3")).encode())


def outcomes(folder: Path, nodes: int, kind: str, trials: int, first_seed: int = 0) -> Counter[str]:
    """How many trials there were, were `decidable`, and of those `named`; and in how many a `wrong` cable was."""
    site = load_site(write_site(folder, nodes, kind))
    cluster, book = job_logs.Cluster(site), AddressBook(site, facts_of(site, job_logs.host_records(site)))
    counts = Counter(trials=trials)
    for trial in map(cluster.trial, range(first_seed, first_seed + trials)):
        log = Log()
        log.read(trial.lines, "job.log", job_logs.FAILED_AT)
        locator = Locator(book, log, dict.fromkeys(trial.troubled, "it dropped"))
        suspects = diagnosis(log, lambda _, locator=locator: locator).extra["summary"]["suspects"]
        right = suspects == [str(trial.faulty.a)]
        counts.update(decidable=int(trial.decidable), named=int(trial.decidable and right))
        counts.update(wrong=int(len(suspects) == 1 and ":" in suspects[0] and not right))
    return counts


def rows(scratch: Path) -> Iterator[Row]:
    log = scratch / "job.log"
    _write_log(log)
    ours, grep = side_by_side([FABRICOPS, "diagnose", log], ["grep", "-c", "NCCL", log], runs=3, statuses=(0, 1))
    log.unlink()
    yield at_most(
        "`diagnose`, a 2 GB log with one NCCL line in 1,000, CPU", ours.cpu_s, grep.cpu_s, "`grep -c NCCL`", 5
    )
    yield Row("The same, memory", f"{ours.peak_mb:.0f} MB", "under 200 MB", ours.peak_mb < 200)
    for nodes, kind, trials in ((128, "roce", 500), (128, "infiniband", 500)):
        counts = outcomes(scratch / f"{kind}-{nodes}", nodes, kind, trials, _FIRST_SEED)
        named, wrong = counts["named"] / counts["decidable"], counts["wrong"] / trials
        measured = f"{named:.1%} of the {counts['decidable']} that the evidence decides; wrong in {wrong:.1%}"
        work = f"`diagnose` names the cable in {trials:,} simulated failures, {nodes} nodes on {kind}"
        yield Row(work, measured, "at least 95%; wrong in at most 1%", named >= 0.95 and wrong <= 0.01)
