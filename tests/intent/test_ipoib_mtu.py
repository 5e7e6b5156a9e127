import pytest

from fabricops.intent.site import load_site
from tests.support.host_site import INFINIBAND, intent
from tests.support.sites import write_tree


@pytest.mark.parametrize(
    ("partitions", "ipoib", "warned"),
    [
        ("{default: {membership: full, ipoib: true}}", "{mtu: 4092}", True),
        ("{default: {membership: full, ipoib: true}}", "{mtu: 2044}", False),
        ("{default: {membership: full, ipoib: true}}", "{mode: connected, mtu: 65520}", False),
        ("{default: {membership: full, ipoib: true, mtu: 4096}}", "{mtu: 4092}", False),
        (None, "{mtu: 4092}", False),
    ],
)
def test_an_mtu_that_the_broadcast_group_caps_is_a_warning(tmp_path, partitions, ipoib, warned):
    fabric = INFINIBAND + (f"\npartitions: {partitions}" if partitions else "")
    text = intent(fabric, f"driver: {{stack: inbox, ipoib: {ipoib}}}")
    warnings = load_site(write_tree(tmp_path, {"intent/site.yml": text})).warnings
    assert any("caps it at 2044" in each.message for each in warnings) == warned
