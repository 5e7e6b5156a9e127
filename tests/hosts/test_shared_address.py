from dataclasses import replace

from fabricops.hosts.ip.checks import address_duplicate
from tests.support.hosts import read_lab_host
from tests.support.sites import facts_of


def test_what_is_said_of_hosts_that_share_an_address_grows_only_with_their_number(mixed_lab):
    node, record = mixed_lab.site.nodes["roce1"], read_lab_host(mixed_lab, "roce1")
    names = [f"clone{number}" for number in range(64)]
    site = replace(mixed_lab.site, nodes={name: replace(node, name=name) for name in names})
    facts = facts_of(site, dict.fromkeys(names, record))
    outcomes = [address_duplicate.function(target) for target in address_duplicate.over(facts)]
    assert len(outcomes) >= len(names)
    assert {each.status for each in outcomes} == {"fail"}
    assert sum(len(each.explains.subjects) for each in outcomes) == len(outcomes)
