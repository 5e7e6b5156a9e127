"""Reading Slurm. The sample is from Slurm 22.05, with a job on gpu001 and a suspended one on gpu002."""

from pathlib import Path

import pytest

from fabricops.bench.launchers import Placement, in_slurms_terms, srun
from fabricops.model.errors import InputError
from fabricops.schedulers.base import Job, NodeState, SlurmScheduler
from fabricops.schedulers.slurm import Slurm, SlurmError, parse_nodes
from tests.support.garbling import garbled_texts

SAMPLE = (Path(__file__).parent / "samples" / "scontrol-show-node.txt").read_text()


class Recorded(Slurm):
    def __init__(self, nodes=SAMPLE, hosts=()):
        super().__init__(hosts=hosts)
        self.answers = {"scontrol": nodes, "squeue": "gpu001\ngpu002\n"}
        self.updates = []

    def run(self, argv, timeout_s=None, epoch_times=False):
        self.updates += [" ".join(argv[2:])] * (argv[1] == "update")
        return self.answers[argv[0]]


def test_states_reasons_and_comments():
    assert [(sorted(node.states), node.reason, node.comment) for node in parse_nodes(SAMPLE).values()] == [
        (["DRAIN", "MIXED"], "State=IDLE [see ticket 7]", ""),
        (["IDLE"], "", ""),
        (["DOWN"], "bad DIMM", ""),
        (["DRAIN", "IDLE"], "fabricops:rail0 DOWN (link.state)", "rack 7; fabricops:rail0 DOWN (link.state)"),
    ]


@pytest.mark.parametrize("state", ["MIXED+DRAIN", "ALLOCATED+DRAIN", "IDLE+COMPLETING+DRAIN", "UNKNOWN+DRAIN"])
def test_draining_is_not_drained(state):
    slurm = Recorded(SAMPLE.replace("MIXED+DRAIN", state))
    slurm.answers["squeue"] = ""
    assert SlurmScheduler(slurm).look(["gpu001"]) == {"gpu001": NodeState.DRAINING}


def test_a_suspended_job_keeps_its_node_busy():
    assert SlurmScheduler(Recorded()).look(["gpu002", "login"]) == {
        "gpu002": NodeState.BUSY,
        "login": NodeState.OUTSIDE,
    }
    assert Recorded().idle() == []


def test_a_node_that_was_set_down_keeps_its_reason_and_is_not_ours_to_resume():
    slurm, claims = Recorded(), {}
    SlurmScheduler(slurm).drain(["gpu001", "gpu002", "gpu003"], "7", claims.update)
    assert claims == {"gpu002": None}
    assert slurm.updates == [
        "nodename=gpu003 state=drain reason=bad DIMM",
        "nodename=gpu002 state=drain reason=fabricops apply 7",
    ]


def test_only_a_running_job_with_a_time_limit_has_an_end():
    slurm = Recorded()
    slurm.answers["squeue"] = (
        "7|ada|RUNNING|1798600000|gpu[001-002]\n8_2|bob|RUNNING|NONE|gpu002\n"
        "9|cy|SUSPENDED|1798600000|gpu002\n10|di|RUNNING|1798600000|gpu003\n"
    )
    expected = [Job("job 7", "ada", 1798600000), Job("job 8_2", "bob"), Job("job 9", "cy")]
    assert SlurmScheduler(slurm).jobs(["gpu002"]) == expected


def test_a_job_id_is_only_a_number():
    with pytest.raises(InputError, match="not a Slurm job id"):
        Recorded().job_nodes("1 --me")


def test_garbled_output_never_shows_a_busy_node_as_empty():
    refused = 0
    for text in garbled_texts(SAMPLE, 500):
        try:
            standing = SlurmScheduler(Recorded(text)).look(["gpu001"])["gpu001"]
        except SlurmError:
            refused += 1
        else:
            assert standing in (NodeState.BUSY, NodeState.DRAINING, NodeState.OUTSIDE)
    assert refused > 20


LONG = [f"gpu00{number}.site.example" for number in range(1, 5)]


def test_full_names_in_intent_find_slurms_short_ones():
    slurm = Recorded(hosts=LONG)
    assert slurm.job_nodes("7") == LONG[:2]
    assert set(SlurmScheduler(slurm).look(LONG[:2]).values()) == {NodeState.DRAINING, NodeState.BUSY}
    SlurmScheduler(slurm).drain(LONG[1:2], "7", lambda claims: None)
    assert slurm.updates == ["nodename=gpu002 state=drain reason=fabricops apply 7"]


def test_a_node_finds_itself_under_slurms_name():
    slurm = Recorded()
    assert list(slurm.nodes(LONG[1])) == [LONG[1]]
    slurm.comment([LONG[1]], "x")
    assert slurm.updates == ["nodename=gpu002 comment=x"]


@pytest.mark.parametrize(("nodes", "partition"), [(LONG[:1], "cpu"), (LONG[1:], "gpu"), (LONG, None)])
def test_srun_is_told_the_partition_that_has_its_nodes(nodes, partition):
    slurm = Recorded(hosts=LONG)
    slurm.answers["sinfo"] = "old|down|gpu[001-004]\ndebug|up|gpu001\ncpu*|up|gpu001\ngpu|up|gpu[002-004]\n"
    slurm.nodes()
    words = srun(in_slurms_terms(Placement({node: {} for node in nodes}, 1, 0, 60), slurm), ["true"])
    assert [word for word in words if word.startswith("--partition")] == [f"--partition={partition}"] * bool(partition)
    assert "example" not in " ".join(words)


def test_the_reason_that_slurm_24_11_leaves_after_a_resume_is_nobodys_drain():
    node = parse_nodes(SAMPLE.replace("IDLE+DRAIN", "IDLE"))["gpu004"]
    assert (node.reason, node.available) == ("", True)
