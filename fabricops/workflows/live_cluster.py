"""The cluster as a rollout sees it, over the same collection and engine as every other command."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from fabricops.deploy import hosts
from fabricops.deploy.area import Readback, all_areas
from fabricops.deploy.cluster import last_managers
from fabricops.engine.judge import judge
from fabricops.engine.plan import plan
from fabricops.infiniband.opensm.settings import managers_of
from fabricops.model.facts import Facts
from fabricops.model.finding import Finding
from fabricops.model.inventory import Inventory
from fabricops.model.scope import Scope
from fabricops.workflows.memory import recall
from fabricops.workflows.verify import verify
from fabricops.workflows.workspace import Workspace


class LiveCluster:
    """`scope` and `prune` are those of the plan."""

    def __init__(self, workspace: Workspace, scope: Scope, prune: bool) -> None:
        self._workspace = workspace
        self._scope = scope
        self._prune = prune

    @property
    def inventory(self) -> Inventory:
        return self._workspace.inventory

    def reload(self) -> None:
        vars(self._workspace).pop("site", None)

    def read(self, devices: Collection[str], areas: Collection[str]) -> Readback:
        site = self._workspace.site
        on_nodes = all(all_areas()[name].per_node for name in areas)
        alone = all(name in site.nodes if on_nodes else name in site.switches for name in devices)
        alone = alone and all(all_areas()[name].reads_alone for name in areas)
        facts = self._facts(self.narrowed(devices) if alone else self._present(self._scope))
        return Readback(facts, plan(facts, only=areas, prune=self._prune))

    def health(self, nodes: Collection[str]) -> Sequence[Finding]:
        """Before a scheduler gets a node back, the live tests, and so the site's own, have their say too."""
        workspace, scope = self._workspace, self.narrowed(nodes)
        findings = judge(self._facts(scope), keep_all=True).findings
        if workspace.site.rollout.scheduler == "none":
            return findings
        return findings + verify(workspace.site, self.inventory, scope, (), workspace.timeout_s, shared=False).findings

    def in_use(self, nodes: Collection[str]) -> Mapping[str, str]:
        return hosts.in_use(self.inventory, nodes, self._workspace.site.rollout.resident_programs)

    def depended_on(self, nodes: Collection[str]) -> Mapping[str, str]:
        fabrics = self._workspace.site.fabrics
        managers = {name: {manager.host for manager in managers_of(fabric)} for name, fabric in fabrics.items()}
        at_risk = {name: names for name, names in managers.items() if len(names) > 1 and names.intersection(nodes)}
        if not at_risk:
            return {}
        scope = self.narrowed(set().union(*at_risk.values()))._replace(fabrics=tuple(at_risk))
        return last_managers(self._facts(scope), nodes)

    def reboot(self, boot_ids: Mapping[str, str]) -> None:
        hosts.reboot(self.inventory, boot_ids, self._workspace.site.rollout.reboot_timeout_s)

    def narrowed(self, devices: Collection[str]) -> Scope:
        """These devices and no others."""
        site, wanted = self._workspace.site, set(devices)
        nodes, switches = (tuple(name for name in known if name in wanted) for known in (site.nodes, site.switches))
        return self._present(self._scope._replace(nodes=nodes, switches=switches, whole=False))

    def _present(self, scope: Scope) -> Scope:
        """Without what has since left the intent."""
        site = self._workspace.site
        return scope._replace(
            nodes=tuple(name for name in scope.nodes if name in site.nodes),
            switches=tuple(name for name in scope.switches if name in site.switches),
            fabrics=tuple(name for name in scope.fabrics if name in site.fabrics),
        )

    def _facts(self, scope: Scope) -> Facts:
        return recall(self._workspace, Facts(self._workspace.site, scope, self._workspace.collect(scope)), live=False)
