"""`render` into a folder that also holds the user's files."""

import pytest

from fabricops.intent.site import load_site
from fabricops.model.errors import InputError
from fabricops.workflows.render import render_site
from tests.support.host_site import intent
from tests.support.sites import write_tree

OWN = "---\nansible_host: 192.0.2.1\n"


def render(folder, rest="", driver="inbox", **listed):
    text = intent(node_type=f"driver: {{stack: {driver}}}", rest=rest)
    return render_site(load_site(write_tree(folder, {"intent/site.yml": text})), folder, listed)


@pytest.mark.parametrize("name", ["host_vars/n1.yml", "host_vars/n1.yaml", "host_vars/n1", "job/n1.env"])
def test_a_file_of_the_users_stops_it_before_anything_is_written(tmp_path, name):
    with pytest.raises(InputError, match="Nothing was written"):
        render(write_tree(tmp_path, {name: OWN}))
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"site.yml", name.partition("/")[2]}
    assert (tmp_path / name).read_text() == OWN


def test_it_writes_beside_a_hosts_own_variables_under_the_inventorys_name(tmp_path):
    write_tree(tmp_path, {"host_vars/n1.site.example/own.yml": OWN})
    assert "host_vars/n1.site.example/fabricops.yml" in render(tmp_path, n1="n1.site.example")


def test_a_second_run_replaces_and_removes_its_own_files_unless_they_were_edited(tmp_path):
    render(tmp_path, "  n2: {type: gpu}")
    write_tree(tmp_path, {"job/n2.env": "mine"})
    render(tmp_path, driver="inbox, open_files: 9999")
    assert "9999" in (tmp_path / "host_vars/n1.yml").read_text()
    assert [path.name for path in tmp_path.glob("*/n2.*")] == ["n2.env"]
    write_tree(tmp_path, {"host_vars/n1.yml": OWN})
    with pytest.raises(InputError, match=r"host_vars/n1\.yml, written or edited by someone else"):
        render(tmp_path)


def test_a_folder_of_an_earlier_release_is_taken_over(tmp_path):
    render(tmp_path)
    (tmp_path / ".fabricops-rendered.json").unlink()
    render(tmp_path, driver="inbox, open_files: 9999")
    assert "9999" in (tmp_path / "host_vars/n1.yml").read_text()
