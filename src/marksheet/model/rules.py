"""The one-line form of a rule: `topic == billing`."""

import re

import msgspec

from marksheet.model.benchmarks import Rule
from marksheet.model.errors import InvalidInput, shown

_STRING = r'"(?:[^"\\]|\\.)*+"'
# A path's brackets may hold anything, operators included.
_RULE = re.compile(
    rf"@?(?P<path>(?>\[{_STRING}\]|\[[^]]*\]|[^[=!<>])+?)(?P<operator>[=!<>]=|[<>]|\s(?:contains|mentions)\s)"
    r"\s*(?P<value>[^\s=].*)",
    re.DOTALL,
)
_QUOTED = re.compile(rf"""json{_STRING}|"[^"]*"|'[^']*'|""")
_NEXT = re.compile(
    r"\s(?:(?P<both>and|&&?)|or|\|\|?)\s+(?=[^=!<>]+?(?:[=!<>]=|[<>]|\s(?:contains|mentions)\s))", re.IGNORECASE
)
_ONE_PATH = re.compile(r"(?:\[[^]]*\]|[^\s=!<>])++\s*(?:[=!<>]|(?:contains|mentions)\s)")


def parse_rule(text: str) -> Rule:
    """A value is a number or a boolean if it reads as one, and is text otherwise, or when it is quoted."""
    place = f"The rule {shown(text)}"
    if re.search("[\ud800-\udfff]", text):
        raise InvalidInput(f"{place} has bytes that are not UTF-8. Set the terminal or script to UTF-8.")
    conditions: list[Rule] = []
    rest = text.strip()
    while rest or not conditions:
        if not (found := _RULE.fullmatch(rest)):
            raise InvalidInput(
                f"{place} is not PATH OPERATOR VALUE, as in 'topic == billing'. "
                "The operators are ==, !=, <, <=, >, >=, contains and mentions."
            )
        operator, (typed, rest) = found["operator"].strip(), _first_value(found["value"], place)
        given = {"path": found["path"].strip(), "operator": operator, "value": _read(typed, operator, place)}
        conditions.append(msgspec.convert(given, Rule))
    return msgspec.structs.replace(conditions[0], also=tuple(conditions[1:]))


def _first_value(text: str, place: str) -> tuple[str, str]:
    """The value that a text starts with, and the conditions after it."""
    quoted = _QUOTED.match(text)
    start = quoted.end() if quoted else 0
    for word in _NEXT.finditer(text, start):
        typed, rest = text[: word.start()].rstrip(), text[word.end() :]
        if not word["both"]:
            raise InvalidInput(
                f"{place} has two conditions, and only 'and' can join them. If all that is one text, quote it."
            )
        # In `a == salt and black pepper and b == 1`, the first "and" may be of the value or start a field's name.
        if len(typed) != start and not _ONE_PATH.match(rest) and _NEXT.search(rest) and type(_value(typed)) is str:
            raise InvalidInput(f"{place} can be divided at more than one 'and'. Quote its values.")
        return typed, rest
    return text, ""


def _read(typed: str, operator: str, place: str) -> object:
    if re.fullmatch(f"json{_STRING}", typed):
        try:
            return msgspec.json.decode(typed.removeprefix("json"))
        except msgspec.DecodeError:
            raise InvalidInput(f"{place} has {shown(typed)}, which is not a JSON string. Check its escapes.") from None
    if len(typed) > 1 and typed[0] == typed[-1] in "'\"":
        return typed[1:-1]
    # As a number, 1.50 would be searched for as 1.5.
    return typed if operator in ("contains", "mentions") else _value(typed)


def _value(text: str) -> object:
    try:
        return msgspec.json.decode(text.lower(), type=bool | int | float)
    except msgspec.DecodeError:
        return text
