"""Cabling rules with a stride or a repeat."""

import pytest

from fabricops.model.errors import IntentError
from tests.support.sites import site_from

INTENT = """
node_types: {gpu: {nics: {a: {device: mlx5_0, fabric: f, rail: 0}, b: {device: mlx5_1, fabric: f, rail: 1}}}}
nodes: {"n[1-4]": {type: gpu}}
fabrics:
  f:
    kind: infiniband
    switches: {"l[1-4]": {role: leaf, ports: 16}, "s[1-2]": {role: spine, ports: 16}}
    cabling: [%s]
"""


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (
            'rails: {nodes: "n[1-4]", leaves: "l[1-4]", repeat: 2, stride: 2}',
            "n1:a-l1:1 n1:b-l2:1 n2:a-l1:3 n2:b-l2:3 n3:a-l3:1 n3:b-l4:1 n4:a-l3:3 n4:b-l4:3",
        ),
        (
            'hosts: {nodes: [n1, null, "n[2-3]"], nics: [a, b], leaf: "l[1-2]",'
            " repeat: 2, first_port: [9, 16], stride: -4}",
            "n1:a-l1:9 n1:b-l1:8 n2:a-l2:16 n2:b-l2:15 n3:a-l2:12 n3:b-l2:11",
        ),
        (
            'uplinks: {lower: "l[1-2]", upper: s1, links: 2,'
            " lower_first_port: 9, upper_first_port: 16, upper_stride: -2}",
            "l1:9-s1:16 l1:10-s1:15 l2:9-s1:14 l2:10-s1:13",
        ),
        ('uplinks: {lower: l1, upper: "s[1-2]", lower_first_port: 9, lower_stride: 4}', "l1:9-s1:1 l1:13-s2:1"),
    ],
)
def test_a_rule_gives_these_cables(tmp_path, rule, expected):
    cables = site_from(tmp_path, INTENT % f"{{{rule}}}").fabrics["f"].cables
    assert " ".join(f"{cable.a}-{cable.b}" for cable in cables) == expected


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('rails: {nodes: "n[1-3]", leaves: "l[1-4]", repeat: 2}', "3 slots, which do not make 2 equal groups"),
        ('rails: {nodes: "n[1-4]", leaves: "l[1-4]", repeat: 2, first_port: [1]}', "lists 1 ports for 2 groups"),
        ('rails: {nodes: "n[1-4]", leaves: "l[1-2]", stride: -1}', "l1 has no port 0"),
        ('rails: {nodes: "n[1-4]", leaves: "l[1-2]", stride: 0}', "`stride` is 0"),
        ('hosts: {nodes: "n[1-4]", nics: [a, b], leaf: l1, stride: 1}', "each device takes 2 ports"),
        ('hosts: {nodes: "n[1-4]", nics: [a], leaf: "l[1-2]"}', "takes one leaf"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(tmp_path, rule, cause):
    with pytest.raises(IntentError) as error:
        site_from(tmp_path, INTENT % f"{{{rule}}}")
    assert any(cause in str(problem) for problem in error.value.problems)
