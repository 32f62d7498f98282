"""The options with which `compare` and `gate` are told how two runs' rows correspond."""

import click

from marksheet.cli.options import together, trial_of

_LISTS = [
    ("--pair-by", "pair_by", "Pair rows by this field, not by id. Repeat it for a key of several."),
    ("--case-field", "case_fields", "A question or reference: pairs in which it differs are left out. Repeatable."),
    ("--output-field", "output_fields", "A field that each run makes for itself, and may differ. Repeatable."),
]

options = together(
    *(click.option(flag, name, metavar="FIELD", multiple=True, help=told) for flag, name, told in _LISTS), trial_of
)
