"""The one-line form of a slice's rule: `topic == billing`."""

import re

import msgspec

from marksheet.client.settings import read_settings, refuse_undecoded
from marksheet.model.benchmarks import Rule
from marksheet.model.errors import InvalidInput, shown

# A path's brackets may hold anything, operators included.
_RULE = re.compile(
    r"@?(?P<path>(?:\[[^]]*\]|[^[=!<>])+?)(?P<operator>[=!<>]=|[<>]|\scontains\s)\s*(?P<value>[^\s=].*)", re.DOTALL
)
_SECOND_CONDITION = re.compile(
    r"\s(?:and|or|&&?|\|\|?)\s+[^\s=!<>]+(?:\s*(?:[=!<>]=|[<>])|\s+contains\s)", re.IGNORECASE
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
    operator, typed = found["operator"].strip(), found["value"]
    if _SECOND_CONDITION.search(re.sub(r"""^(?:"[^"]*"|'[^']*')""", "", typed)):
        raise InvalidInput(f"{place} has two conditions, and a slice takes one. If all that is one text, quote it.")
    if len(typed) > 1 and typed[0] == typed[-1] in "'\"":
        value: object = typed[1:-1]
    else:
        # As a number, 1.50 would be searched for as 1.5.
        value = typed if operator == "contains" else _value(typed)
    return read_settings(Rule, {"path": found["path"].strip(), "operator": operator, "value": value}, place)


def _value(text: str) -> object:
    try:
        return msgspec.json.decode(text.lower(), type=bool | int | float)
    except msgspec.DecodeError:
        return text


def spelled(rule: Rule) -> str:
    return f"{rule.path} {rule.operator} {msgspec.json.encode(rule.value).decode()}"
