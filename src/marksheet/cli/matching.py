"""The options with which `compare` and `gate` are told how two runs' rows correspond."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

F = TypeVar("F", bound=Callable[..., Any])

_LISTS = [
    ("--pair-by", "pair_by", "Pair rows by this field, not by id. Repeat it for a key of several."),
    ("--case-field", "case_fields", "A question or reference: pairs in which it differs are left out. Repeatable."),
    ("--output-field", "output_fields", "A field that each run makes for itself, and may differ. Repeatable."),
]


def options(command: F) -> F:
    told = "The field that trials of one case share, or none. Default: what the runs declare."
    command = click.option("--trial-of", metavar="FIELD", help=told)(command)
    for flag, name, told in reversed(_LISTS):
        command = click.option(flag, name, metavar="FIELD", multiple=True, help=told)(command)
    return command
