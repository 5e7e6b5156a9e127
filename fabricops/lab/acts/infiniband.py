"""An InfiniBand fabric from factory state to a green pre-flight, then broken, diagnosed and repaired."""

from __future__ import annotations

from fabricops.lab.handle import FULL, Lab
from fabricops.lab.stage import Stage

_SWAPPED = ("gpu001:rail0", "gpu001:rail1")
_DEMOTED = "gpu004:rail1"
_UPLINK, _BENEATH, _EVERY = "leaf01:21", "gpu[001-004],sm1", "gpu[001-004],sm[1-2]"


def play(stage: Stage) -> None:
    stage.say("An InfiniBand site: four nodes with two rails each, two subnet managers, two leaves and two spines")
    with stage.lab("infiniband", boot="gpu001" if stage.level == FULL else None) as lab:
        stage.run("validate")
        if stage.level == FULL:
            _configure(stage, lab)
            _repair(stage)
            take_out_of_service(stage, lab)
        else:
            _diagnose(stage)


def _configure(stage: Stage, lab: Lab) -> None:
    stage.say("gpu001 and both managers have booted in factory state, and no OpenSM runs. What has to change?")
    stage.run("plan")
    stage.say("Ansible makes those changes, each is read back, and testinfra confirms them")
    stage.run("apply --yes --allow disruptive --assume-idle")
    stage.say("Real OpenSM now runs the fabric")
    stage.run_on(lab, "gpu001", "sminfo")
    stage.run("verify")
    stage.say("Can a job run?")
    stage.run("preflight")


def _repair(stage: Stage) -> None:
    stage.say("A technician swaps two cables, and someone edits a partition by hand")
    stage.run(f"lab fault rail-miscabled {','.join(_SWAPPED)}")
    stage.run(f"lab fault partition-edited {_DEMOTED}")
    stage.say("Drift names exactly those")
    stage.drift_names([_SWAPPED[0], "sm1"])
    stage.say("Software can repair the partition")
    stage.run("apply --yes --allow disruptive --assume-idle")
    stage.say("The cables are left for the technician")
    stage.drift_names(_SWAPPED[:1])
    stage.run("lab heal rail-miscabled")
    stage.run("drift")


def take_out_of_service(stage: Stage, lab: Lab) -> None:
    listed, settings = (lab.folder / "intent" / f"{name}.yml" for name in ("service", "checks"))
    apply = "apply --only links --allow brief --yes"
    stage.say("An uplink starts to corrupt packets. The pre-flight stops the nodes beneath it")
    stage.run(f"lab fault uplink-corrupting {_UPLINK}")
    stage.preflight_gives(unfit=_BENEATH)
    stage.say("It is taken out of service. The nodes have lost bandwidth, and are fit again")
    stage.write(listed, f'version: 1\nout_of_service: [{{link: "{_UPLINK}", reason: symbol errors}}]\n')
    stage.run(apply)
    stage.preflight_gives(fit=_EVERY, degraded=_BENEATH)
    stage.run("drift")
    stage.say("The technician gets a list")
    stage.run("repairs")
    stage.say("The link is returned unmended. It is watched, and disabled again")
    stage.write(listed, "version: 1\n")
    stage.write(settings, "version: 1\nchecks: {out-of-service.disabled: {watch_s: 3}}\n")
    stage.run(apply, expect=1)
    stage.preflight_gives(fit=_EVERY, degraded=_BENEATH)
    stage.say("Once it is mended, it stays")
    stage.run("lab heal uplink-corrupting")
    stage.run(f"repairs --done {_UPLINK} --note 'cleaned both ends'")
    stage.run(apply)
    stage.preflight_gives(fit=_EVERY, degraded="")
    stage.run(f"history {_UPLINK}")


def _diagnose(stage: Stage) -> None:
    stage.say("Can a job run?")
    stage.run("preflight")
    stage.say("One cable comes loose, and another link trains at half its speed")
    stage.run("lab fault rail-port-down gpu002:rail0")
    stage.run("lab fault link-speed-low gpu003:rail1")
    stage.say("Drift names exactly those, and the pre-flight says which nodes are still fit")
    stage.drift_names(["gpu002:rail0", "gpu003:rail1"])
    stage.run("preflight", expect=1)
    stage.run("lab heal")
    stage.run("drift")
