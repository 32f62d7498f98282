"""Rules as the interfaces take and show them."""

from collections.abc import Sequence

from marksheet.model.benchmarks import Rule
from marksheet.model.rules import parse_rule

__all__ = ["joined", "parse_rule", "spelled"]


def spelled(rule: Rule) -> str:
    return rule.text


def joined(rules: Sequence[str]) -> str | None:
    """One rule that is met where all of these are."""
    return " and ".join(parse_rule(each).text for each in rules) or None
