"""Reading Slurm. The sample is from Slurm 22.05, with a job on gpu001 and a suspended one on gpu002."""

from pathlib import Path

import pytest

from fabricops.model.errors import InputError
from fabricops.schedulers.base import NodeState, SlurmScheduler
from fabricops.schedulers.slurm import Slurm, SlurmError, parse_nodes
from tests.support.garbling import garbled_texts

SAMPLE = (Path(__file__).parent / "samples" / "scontrol-show-node.txt").read_text()


class Recorded(Slurm):
    def __init__(self, nodes=SAMPLE):
        super().__init__()
        self.answers = {"scontrol": nodes, "squeue": "gpu001\ngpu002\n"}
        self.updates = []

    def run(self, argv, timeout_s=None):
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
