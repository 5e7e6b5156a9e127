"""A node is idle although its storage client holds queue pairs."""

import pytest

from fabricops.hosts.driver import queue_pairs
from fabricops.hosts.rendering import variables
from fabricops.model.errors import IntentError
from tests.support.host_site import intent
from tests.support.sites import site_from


def listing(*names):
    line = "link mlx5_0/1 lqpn 7{0} rqpn 90 type RC state RTS rq-psn 1 sq-psn 1 pdn 3 pid 10{0} comm {1} \n"
    return "".join(line.format(number, name) for number, name in enumerate(names))


def site(folder, names):
    return site_from(folder, intent(rest=f"rollout: {{resident_programs: {names}}}").replace("version: 1\n", ""))


def test_storage_clients_are_no_users_and_a_job_beside_them_is():
    assert queue_pairs.queue_pair_users(listing("mmfsd", "wekanode", "mmfsd job")) == ["mmfsd job (pid 102)"]


def test_a_site_names_its_own_in_full_where_the_kernel_cuts_the_name(tmp_path):
    own = site(tmp_path, "[our-storage-client-daemon]")
    listed = listing("our-storage-cli", "our-storage")
    assert len(queue_pairs.queue_pair_users(listed)) == 2
    assert queue_pairs.queue_pair_users(listed, own.rollout.resident_programs) == ["our-storage (pid 101)"]
    assert variables(own)["n1"]["roce_resident_programs"] == ["our-storage-client-daemon"]


@pytest.mark.parametrize("name", ["'{{ 7 * 7 }}'", "--settings", "/usr/bin/storaged"])
def test_what_is_no_programs_name_is_refused(tmp_path, name):
    with pytest.raises(IntentError, match="resident_programs"):
        site(tmp_path, f"[{name}]")
