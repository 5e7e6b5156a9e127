import pytest
from ClusterShell.Worker.Exec import ExecClient

from fabricops.collect.ssh import Command, run_commands
from fabricops.model.errors import InputError


@pytest.mark.parametrize("change", ["renamed", "another parameter"])
def test_a_release_that_changes_a_method_that_we_override_is_refused(monkeypatch, change):
    if change == "renamed":
        monkeypatch.delattr(ExecClient, "_build_cmd")
    else:
        monkeypatch.setattr(ExecClient, "_close", lambda self, abort, flush, timeout: None)
    with pytest.raises(InputError, match=r"ClusterShell \S+ has changed ExecClient"):
        run_commands({"one": Command(["true"])}, 5, print)
