"""The Python that roles carry to hosts, loaded into the test's process."""

import importlib.util
import json
import os
import shutil
import subprocess

import ansible.module_utils

from fabricops.probe.recorder import Recorder
from tests.support.sites import REPOSITORY

ROLES = REPOSITORY / "playbooks" / "roles"


def load(role, path):
    """A fresh copy of a role's module or program."""
    if (shared := str(ROLES / role / "module_utils")) not in ansible.module_utils.__path__:
        ansible.module_utils.__path__.append(shared)
    spec = importlib.util.spec_from_file_location(f"role_{role}", ROLES / role / path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Module:
    """As much of AnsibleModule as they use. Programs come from `folder` alone, and each command line is kept."""

    def __init__(self, folder, /, check_mode=False, **params):
        self.folder = folder
        self.check_mode = check_mode
        self.params = params
        self.commands = []

    def get_bin_path(self, name, **_):
        return shutil.which(name, path=str(self.folder))

    def run_command(self, argv, environ_update, **_):
        self.commands.append([os.path.basename(argv[0]), *argv[1:]])
        done = subprocess.run(argv, capture_output=True, text=True, env=os.environ | environ_update, timeout=300)
        return done.returncode, done.stdout, done.stderr


def set_roce_ports(lab, host, variables, *flags):
    """The role's program, run in this process on a host that is a folder. Returns its exit status."""
    machine, files = lab.machine(host), []
    for option, name in (("--settings", "roce_now"), ("--kept", "roce_nics")):
        path = lab.private / f"{name}.json"
        path.write_text(json.dumps({"version": 1, "nics": variables.get(name, variables["roce_nics"])}))
        files += [option, str(path)]
    recorder = Recorder(host, 200, str(machine.root), str(machine.tools))
    return load("roce", "files/fabricops_roce.py").main([*files, "--whole", *flags], recorder)
