"""The manual's commands run, its links lead somewhere, and its generated pages are current.

A `console` block is run as written, in an empty folder, in the order of its page. A command in an `sh` block needs
a real cluster, so only its words and flags are checked.
"""

import os
import re
import shlex
import subprocess

import pytest
import typer

from docs import generate
from fabricops.lab import lifecycle
from tests.support.sites import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md")), REPOSITORY / "CONTRIBUTING.md"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text().replace("\\\n", ""), re.MULTILINE | re.DOTALL)


def session(page):
    return [line[2:] for block in blocks(page, "console") for line in block.splitlines() if line.startswith("$ ")]


def test_the_generated_pages_are_current():
    stale = [name for name, text in generate.pages().items() if (generate.HERE / name).read_text() != text]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(REPOSITORY)})" not in PAGES[0].read_text()] == []


def test_every_command_and_flag_that_is_named_exists():
    commands = generate.commands()
    for page in PAGES:
        text = "\n".join([*blocks(page, "sh"), *re.findall(r"`(fabricops [^`\n]*)`", page.read_text())])
        for line in re.findall(r"(?:^|[$(]|\s)fabricops ([a-z][^|)#>;\n]*)", text, re.MULTILINE):
            words = [*line.split(), ""]
            named = [name for name in commands if name.split() == words[: len(name.split())]]
            assert named or any(name.startswith(f"{words[0]} ") for name in commands), f"{page.name}: {line}"
            for command in (commands[name] for name in named):
                known = {flag for each in command.get_params(typer.Context(command)) for flag in each.opts}
                assert set(re.findall(r"(?<!\S)--[a-z-]+", line.partition(" -- ")[0])) <= known, f"{page.name}: {line}"


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if session(page)], ids=lambda page: page.stem)
def test_a_session_runs(page, tmp_path):
    script = []
    for line in session(page):
        status = found[1] if (found := re.search(r"# exit (\d+)$", line)) else 0
        script += [f"echo {shlex.quote(line)}", line, f"[ $? = {status} ] || exit 1"]
    try:
        argv, env = ["bash", "-c", "\n".join(script)], os.environ | {"TMPDIR": str(tmp_path)}
        assert subprocess.run(argv, cwd=tmp_path, env=env, stdin=subprocess.DEVNULL).returncode == 0
    finally:
        for record in list(tmp_path.rglob(".lab/lab.json")):
            lifecycle.down(record.parents[1])
