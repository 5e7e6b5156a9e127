"""The example InfiniBand site with running managers, for tests that need no root.

Its hosts are read from a light lab. What OpenSM and the diagnostic tools add comes from a recording of the full lab,
which `python -m tests.support.subnet` makes anew.
"""

import copy
import json
import random
import re
from pathlib import Path

import pytest

from fabricops.engine.catalogue import built_in_checks
from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.intent.site import load_site
from fabricops.workflows.workspace import Workspace
from tests.support.sites import copy_example, facts_of

RECORDING = Path(__file__).parents[1] / "infiniband" / "recorded" / "healthy.json"
PORT = "-C mlx5_0 -P 1"
_RECORDED = {
    "files": r"opensm|/ports/1/(sm_)?lid$",
    "commands": r"^(ib|sminfo|smpquery|saquery|perfquery)",
    "notes": r" compute$|/pkeys$",
}
_CHECKS = r"sm\.|subnet\.|partition\.|cable\.|switch\.(present|identity)|link\.(state|switch-)|device\.reachable"
_CHECKS += r"|path\.capacity"


class Subnet:
    """Evidence to edit, and the verdicts on it. The baseline is the unedited evidence, an hour earlier."""

    def __init__(self, records, identities, folder):
        self.records, self.baseline = copy.deepcopy(records), copy.deepcopy(records)
        for record in self.baseline.values():
            record["time"] -= 3600
        self.folder = copy_example("infiniband", folder)
        (self.folder / "intent/identities.yml").write_text(identities)
        self.guids = load_site(self.folder).identities

    def intend(self, old, new, name="fabric.yml"):
        path = self.folder / "intent" / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def rewrite(self, host, path, old, new):
        files = self.records[host]["files"]
        assert old in files[path]
        files[path] = files[path].replace(old, new)

    def answer(self, pattern, change):
        """Change what the reading host's commands printed: by a function of the text, or to a whole record."""
        commands = self.records["sm1"]["commands"]
        matching = [command for command in commands if re.search(pattern, command)]
        assert matching
        for command in matching:
            status, stdout, stderr = commands[command]
            commands[command] = [status, change(stdout), stderr] if callable(change) else change

    def note(self, host, name):
        return self.records[host]["notes"][f"{name} compute"]["value"]

    def port_file(self, end, name, text):
        host, nic = end.split(":")
        self.records[host]["files"][f"/sys/class/infiniband/mlx5_{nic[-1]}/ports/1/{name}"] = text

    def facts(self, purpose="drift", partition=None, **selection):
        facts = facts_of(load_site(self.folder), self.records, purpose=purpose, baseline=self.baseline, **selection)
        facts.scope = facts.scope._replace(partition=partition)
        return facts

    def findings(self, purpose="drift", **selection):
        checks = [check for check in built_in_checks() if re.match(_CHECKS, check.id)]
        return list(judge(self.facts(purpose, **selection), checks=checks).findings)

    def verdicts(self, purpose="drift", **selection):
        return sorted(f"{each.status} {each.check} {each.subject}" for each in self.findings(purpose, **selection))

    def plan(self, facts=None, **options):
        return plan(facts or self.facts(), only=["subnet-manager"], **options)


def damaged(text, count, seed=1):
    """Copies of a text that are cut short, lack or repeat a piece, have two lines exchanged, or are garbled."""
    chance = random.Random(seed)
    for _ in range(count):
        at, lines = chance.randrange(len(text)), text.split("\n")
        end, (one, other) = at + chance.choice([1, 1, 3, 20]), chance.sample(range(len(lines)), 2)
        lines[one], lines[other] = lines[other], lines[one]
        noise = "".join(chance.choices(";:,=#| \t\r\n0x9fz-", k=chance.randrange(1, 3)))
        cuts = [text[:at], text[:at] + text[end:], text[:end] + text[at:], "\n".join(lines)]
        yield chance.choice([*cuts, text[:at] + noise + text[at:], text[:at] + noise + text[end:]])


def _collect(lab):
    workspace = Workspace(lab.folder, timeout_s=300)
    return workspace.collect(workspace.scope()).devices


@pytest.fixture(scope="session")
def recorded_subnet():
    from tests.support.lab import running_lab

    with running_lab("infiniband") as lab:
        records, identities = _collect(lab), (lab.folder / "intent/identities.yml").read_text()
    for host, sections in json.loads(RECORDING.read_text()).items():
        records[host].pop("rooted", None)
        for name, entries in sections.items():
            own = {key: value for key, value in records[host][name].items() if not re.search(_RECORDED[name], key)}
            records[host][name] = own | entries
    return records, identities


@pytest.fixture
def subnet(recorded_subnet, tmp_path):
    return Subnet(*recorded_subnet, tmp_path / "site")


def _record():
    from fabricops.lab.drills.run import healthy_lab

    with healthy_lab("infiniband", "full") as lab:
        records = _collect(lab)
    kept = {
        host: {
            section: {key: value for key, value in record[section].items() if re.search(pattern, key)}
            for section, pattern in _RECORDED.items()
        }
        for host, record in records.items()
    }
    hosts = (f"{json.dumps(host)}: {json.dumps(each, sort_keys=True)}" for host, each in sorted(kept.items()))
    RECORDING.write_text("{" + ",\n".join(hosts) + "}\n")


if __name__ == "__main__":
    _record()
