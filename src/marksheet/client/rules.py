"""The one-line form of a slice's rule: `topic == billing`."""

import re

import msgspec

from marksheet.client.settings import checked, refuse_undecoded
from marksheet.model.benchmarks import Rule
from marksheet.model.errors import InvalidInput, shown

# A path's brackets may hold anything, operators included.
_RULE = re.compile(
    r"@?(?P<path>(?:\[[^]]*\]|[^[=!<>])+?)(?P<operator>[=!<>]=|[<>]|\scontains\s)\s*(?P<value>[^\s=].*)", re.DOTALL
)


def parse_rule(text: str) -> Rule:
    """A value is a number or a boolean if it reads as one, and is text otherwise, or when it is quoted."""
    place = f"The rule {shown(text)}"
    refuse_undecoded(text, place)
    if not (found := _RULE.fullmatch(text.strip())):
        raise InvalidInput(
            f"{place} is not PATH OPERATOR VALUE, as in 'topic == billing'. "
            "The operators are ==, !=, <, <=, >, >= and contains."
        )
    parts = {"path": found["path"].strip(), "operator": found["operator"].strip(), "value": _value(found["value"])}
    return checked(Rule, parts, place)


def _value(text: str) -> object:
    if len(text) > 1 and text[0] == text[-1] in "'\"":
        return text[1:-1]
    try:
        return msgspec.json.decode(text, type=bool | int | float)
    except msgspec.DecodeError:
        return text


def spelled(rule: Rule) -> str:
    return f"{rule.path} {rule.operator} {msgspec.json.encode(rule.value).decode()}"
