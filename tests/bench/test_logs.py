"""The readers of perftest's and nccl-tests' output."""

import random

import pytest

from fabricops.bench.logs.inspection import inspect_text
from fabricops.bench.logs.nccl import parse_nccl_tests
from fabricops.bench.logs.perftest import parse_perftest
from fabricops.model.errors import InputError
from fabricops.workflows.inspecting import inspect_file
from tests.support.cli import fabricops

NCCL = """\
#  Rank  0 Group  0 Pid  11 on  gpu1 device  0 [0000:19:00] NVIDIA H100
#  Rank  1 Group  0 Pid  12 on  gpu2 device  0 [0000:19:00] NVIDIA H100
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
     1048576        262144     float     sum      -1    81.20   12.91   12.91      0    80.10   13.09   13.09      0
  1073741824     268435456     float     sum      -1    22310   48.13   48.13      0    22301   48.15   48.15      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 30.57
"""
PERFTEST = """\
                    RDMA_Write BW Test
 Dual-port       : OFF\t\tDevice         : mlx5_4
 Mtu             : 2048[B]
---------------------------------------------------------------------------------------
 #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]
 4096       5000             150.10             149.52 \t\t   4.562988
 65536      5000             196.41             196.33 \t\t   0.374470
---------------------------------------------------------------------------------------
"""
# As the last row of each file has it; 1 MiB/s is 0.008388608 Gb/s.
CAPTURES = {
    "benchmarks/nccl-tests/allgather-old-layout-a100.txt": ("busbw_gbytes_s", 223.39),
    "benchmarks/nccl-tests/allreduce-2.18.2-gh200.txt": ("busbw_gbytes_s", 22.86),
    "benchmarks/nccl-tests/allreduce-mpirun-prefix-excerpt.txt": ("busbw_gbytes_s", 437.79),
    "benchmarks/nccl-tests/allreduce-old-layout-a100.txt": ("busbw_gbytes_s", 235.26),
    "benchmarks/nccl-tests/allreduce-old-layout-multinode.txt": ("busbw_gbytes_s", 191.05),
    "benchmarks/nccl-tests/allreduce-srun-prefix-h100.txt": ("busbw_gbytes_s", 487.09),
    "benchmarks/nccl-tests/alltoall-old-layout-a100.txt": ("busbw_gbytes_s", 224.31),
    "benchmarks/perftest/write-bw-hdr-loopback-8m.txt": ("bandwidth_gbps", 201.80),
    "benchmarks/perftest/write-bw-roce-duration-gbits.txt": ("bandwidth_gbps", 97.23),
    "benchmarks/perftest/write-bw-roce-mib.txt": ("bandwidth_gbps", 94.50),
    "softroce/ib_write_bw-mtu-mismatch.txt": ("mtu", 1024),
    "softroce/ib_write_lat.txt": ("latency_us", 312.94),
}


def test_every_real_log_is_read(corpus):
    logs = {str(path.relative_to(corpus)) for path in corpus.glob("benchmarks/*/*.txt")}
    assert logs <= CAPTURES.keys()
    for name, (key, value) in CAPTURES.items():
        assert inspect_file(corpus / name).summary[key] == pytest.approx(value, abs=0.005), name


def test_the_inspect_command(tmp_path):
    (tmp_path / "run.log").write_bytes(NCCL.replace("\n", "\r\n").encode("utf-16"))
    found = fabricops("inspect", tmp_path / "run.log", "--format", "json").json
    assert (found["kind"], found["summary"]["busbw_gbytes_s"]) == ("nccl-tests", 48.13)


def test_a_failed_run_has_no_figure(corpus):
    with pytest.raises(InputError, match="has no result"):
        inspect_text((corpus / "softroce/perftest-failures.txt").read_text())


PREFIXES = ["", " 3: ", "[1,0]<stdout>:", "[job@1,0][gpu1:77]<stdout>: ", "[3] ", "P1   7: [default0]:[rank0]:"]
PREFIXES += ["(head, rank=0, pid=100) ", "\x1b[36m(Worker(a) pid=5, ip=10.0.0.1)\x1b[0m ", "[gpu1:0]:"]
PREFIXES += ["[pod/worker-0/main] 2026-01-02T03:04:05.123456789Z ", "[2026-01-02 03:04:05] "]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"# Collective test starting: a_perf\n{NCCL}# Collective test starting: b_perf\n{NCCL}", "a_perf, b_perf"),
        (NCCL + NCCL.replace(" sum", "none"), "float none, float sum"),
        (NCCL + NCCL.partition("\n")[2], r"ranks \(1, 2"),
        (PERFTEST + PERFTEST.replace("Write", "Read"), "RDMA_Read BW Test, RDMA_Write"),
    ],
)
def test_unlike_runs_in_one_log_are_refused(text, said):
    with pytest.raises(InputError, match=said):
        inspect_text(text)


def test_repeats_of_one_run_are_samples():
    assert len(parse_nccl_tests(NCCL * 3).rows) == 6


@pytest.mark.parametrize("prefix", PREFIXES)
def test_the_figure_is_that_of_the_largest_size(prefix):
    nccl, perftest = (
        inspect_text("".join(prefix + line for line in text.splitlines(True))) for text in (NCCL, PERFTEST)
    )
    assert [nccl.summary[key] for key in ("busbw_gbytes_s", "hosts", "finished")] == [48.13, 2, True]
    assert [perftest.summary[key] for key in ("bandwidth_gbps", "mtu", "device")] == [196.33, 2048, "mlx5_4"]


def test_nccls_own_message_may_split_a_row():
    split = NCCL.replace("      -1    22310", "      -1gpu1:11:11 [0] NCCL INFO Launch mode Parallel\n    22310")
    assert parse_nccl_tests(split).rows == parse_nccl_tests(NCCL).rows


def test_timestamps_and_per_iteration_columns():
    half = "time algbw busbw #wrong i_min i_max i_p99 i_cv%"
    text = f"#  size count type redop root {half} {half} timestamp\n"
    text += (
        " 1024 256 float sum -1 9.5 0.11 0.19 0 9.1 9.9 9.9 1.2 9.4 0.12 0.2 3 9.1 9.9 9.9 1.2 2026-01-02 03:04:05\n"
    )
    assert parse_nccl_tests(text).rows == [(1024, 9.5, 0.11, 0.19, 3)]


def test_a_latency_run_without_an_answer_has_no_time():
    [row] = parse_perftest(" #bytes   #iterations   t_avg[usec]  tps average\n 2   0   inf   0.00\n").rows
    assert row.latency_us is None


@pytest.mark.parametrize(
    ("text", "key", "right"), [(NCCL, "busbw_gbytes_s", {12.91, 48.13}), (PERFTEST, "bandwidth_gbps", {149.52, 196.33})]
)
def test_a_damaged_log_gives_a_figure_that_it_holds_or_a_named_error(text, key, right):
    chance = random.Random(7)
    damaged = [text[:end] for end in range(len(text))]
    for _ in range(500):
        lines, place = text.splitlines(True), chance.randrange(len(text))
        damaged += ["".join(chance.sample(lines, len(lines))), text[:place] + chance.choice("x\0\n#²-") + text[place:]]
    for each in damaged:
        try:
            found = inspect_text(each)
        except InputError:
            continue
        assert found is None or found.summary[key] in right, each
