"""ClusterShell has no public way to give each host its own command line and input, so we override private methods.

A release that renames one would leave our override unused, without a word. Here that is an error that names the cause.
"""

from __future__ import annotations

import inspect
from typing import TypeVar

import ClusterShell

from fabricops.model.errors import InputError

Class = TypeVar("Class", bound=type)


def overriding(own: Class) -> Class:
    """Refuse a class unless each of its private methods replaces one of its base that has the same parameters."""
    for name, method in vars(own).items():
        if name.startswith("_") and inspect.isfunction(method):
            theirs = getattr(own.__mro__[1], name, None)
            if theirs is None or list(inspect.signature(theirs).parameters) != list(
                inspect.signature(method).parameters
            ):
                raise InputError(
                    f"ClusterShell {ClusterShell.__version__} has changed {own.__mro__[1].__name__}.{name}:"
                    " install a version that fabricops asks for, as `pip check` shows"
                )
    return own
