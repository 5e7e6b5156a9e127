import pytest

from fabricops.model.hostnames import HostNames


@pytest.mark.parametrize(
    ("ours", "other", "found"),
    [
        ("gpu1.site.example gpu2.site.example", "gpu1", "gpu1.site.example"),
        ("gpu1 gpu2", "GPU1.site.example", "gpu1"),
        ("gpu1.mgmt.example", "gpu1.site.example", "gpu1.mgmt.example"),
        ("n1.rack1 n1.rack2", "n1", None),
        ("n1.rack1 n1.rack2", "n1.rack2.site.example", "n1.rack2"),
        ("gpu1 gpu1.bmc", "GPU1", "gpu1"),
        ("gpu10", "gpu1", None),
        ("192.0.2.1", "192.0.2.2", None),
    ],
)
def test_a_host_is_found_by_any_spelling_that_can_mean_no_other(ours, other, found):
    assert HostNames(ours.split()).find(other) == found


def test_no_host_is_paired_twice():
    assert HostNames(["gpu1", "gpu2"]).pair(["gpu1.bmc", "gpu1", "gpu2.a", "gpu2.b"]) == {"gpu1": "gpu1"}
    assert HostNames(["gpu1.a"]).pair(["gpu1.b"]) == {}
    assert HostNames(["gpu1.a"]).pair(["gpu1.b", "gpu1.a.example"]) == {"gpu1.a.example": "gpu1.a"}


def test_a_short_form_is_offered_only_where_it_is_unique():
    names = HostNames(["gpu1.site", "n1.rack1", "n1.rack2"])
    assert (names.spellings("gpu1.site"), names.spellings("n1.rack1")) == ({"gpu1", "gpu1.site"}, {"n1.rack1"})
