"""Reads the final number of a text, whole or not at all."""

import re
from fractions import Fraction

import msgspec

from marksheet.datasets.numerals import PLAIN, CommaCell
from marksheet.evaluators.builtin import east_asian, latex, units
from marksheet.evaluators.builtin.marked import marked_answer as marked_answer
from marksheet.evaluators.builtin.scripts import plain_forms
from marksheet.model.errors import shown


class Number(msgspec.Struct, frozen=True, gc=False):
    """`members` are those of the list that it may as well be, as `1,2` may. `grouped` is its value if its point
    separates thousands, as that of `1.200` does in German."""

    value: int | Fraction
    written: str
    unit: tuple[str, ...] = ()
    members: tuple[int, ...] = ()
    grouped: Fraction | None = None


class Unreadable(ValueError):
    """Its message continues a sentence that starts with the text's name."""


# How much of the text around the last digit is read. A number that is longer is unreadable.
_BEFORE, _AFTER = 400, 80
_UP_TO_LAST_DIGIT = re.compile(r".*[\d¹²³⁰⁴-⁹₀-₉¼-¾⅐-⅞]", re.DOTALL)
_DECORATION = re.compile(r"(?<![\w)])\*\*|\*\*(?![\w(-])|`|(?<![a-zA-Z])[$€£¥₹₩]")
_EMPHASIS = re.compile(r"(?<![\w)}*])([*_]{1,2})([^\s*_][^*_]*)\1(?![\w(])")
_SPACES = re.compile(r"[ \t~$€£¥₹₩]{2,}|[\t~$€£¥₹₩]")

_DECIMAL = r"""(?:
    [1-9]\d{0,2} (?: (?:,\d{3})+ | (?:'\d{3})+ ) (?:\.\d+)?
  | [1-9]\d? (?:,\d\d)+ ,\d{3} (?:\.\d+)?
  | [1-9]\d{0,2} (?:\ \d{3})+ (?:[.,]\d+)?
  | [1-9]\d{0,2} (?: (?:\.\d{3})+ ,\d+ | (?:\.\d{3}){2,} )
  | \d+ (?:[.,]\d+)?
  | (?<![a-zA-Z\d.]) \.\d+
)"""
_EXPONENT = r"(?: [-+]?\d{1,3} | \{\ ?[-+]?\d{1,3}\ ?\} | \([-+]?\d{1,3}\) )"
_ARGUMENT = rf"\ ?(?: \d | \{{\ ?-?{_DECIMAL}\ ?\}} )"
_FINAL = re.compile(
    rf"""(?=[-+\d.\\])
    (?P<sign> [-+] | -\ (?=\\) )?
    (?: (?: (?P<whole>\d+)\ ? )? \\frac (?P<top>{_ARGUMENT}) (?P<bottom>{_ARGUMENT})
      | (?: (?P<units>\d+)\ (?:and\ )? (?=\d+/) )? (?P<over>{_DECIMAL}) \ ?/\ ? (?P<under>-?{_DECIMAL})
      | (?P<digits>{_DECIMAL})
        (?: [eE] (?P<e>[-+]?\d{{1,3}})
          | \ ?[×x*·⋅]\ ?10\ ?(?:\^|\*\*)\ ? (?P<tens>{_EXPONENT})
          | (?:\^|\*\*) (?P<power>{_EXPONENT}) )?
    ) (?=\D*\Z)""",
    re.VERBOSE,
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d\d)*(?:,\d{3})+(?:\.\d+)?")
_PAIR = re.compile(r"(-?(?:0|[1-9]\d*)),(0|[1-9]\d*)")
_ONE_GROUP = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_SCALE = re.compile(rf" ?({units.SCALE})")
_MINUS = re.compile(
    r"(?:\b(?:minus|negative) |(?:[负負]|零下|マイナス|ลบ|마이너스|영하) ?|(?<==) ?- |(?<![^ ])—)\Z", re.IGNORECASE
)

_OPERATOR = r"[-+*/×÷·⋅^_±∓√∛<>≤≥≠∈∪∩&]"
# Latin, Greek and Cyrillic. Other scripts join ordinary words to a number.
_LETTER = "[a-zA-ZÀ-ӿ]"
_VARIABLE = r"(?<![a-zA-Z\d'.])[a-zA-Zα-ω](?![a-zA-Zα-ω\d'])"
_VALUE = rf"(?:\d[a-z]?|\\[a-zA-Z]+|[π∞%°]|{_VARIABLE})[)\]}}]*"
_CONJUNCTIONS = "and|or|und|oder|bis|ou"
_JOINT = rf"(?: ?[,;、] ?(?:and |or )?| ?(?:{_CONJUNCTIONS}) | ?(?:[或和到至か]|或者|または|から|หรือ|ถึง) ?)"
_FUNCTIONS = "sqrt|root|root of|log|ln|sin|cos|tan|cot|sec|csc|exp|mod|modulo|base|power of|factorial of|than|not|nicht"
_INFIXES = "to|by|x|X|over|plus|minus|times|divided by|multiplied by|out of|in|point|choose|through"
_SUFFIXES = "pi|sqrt|squared|cubed|factorial|halves|thirds|quarters|fourths|fifths|tenths|hundredths"
# What makes the number that follows a part of something larger.
_PART_OF_WHAT_PRECEDES = re.compile(
    rf"""(?: {_LETTER} | \d[.,:'"] | [\\|)\]}}!] | \d{units.SCALE}
          | [▲△] | 分之 | 分の | 根号 | ルート | 不是 ) [(\[{{]* \Z
      | (?: {_OPERATOR} | [<>!]= | \\[a-zA-Z]+ | \\\\ | \\\{{ | [⌊⌈⟨] | \d\ :
          | (?<![a-zA-Z])(?i:{_FUNCTIONS.replace(" ", "[ ]")})
          | [\d°π}}] | \d['"] | \d\ ?{units.SCALE}
          | (?:\d%?|\b[a-z])\ (?:{_INFIXES.replace(" ", "[ ]")})
          | (?:^|\b(?:is|of|=)\ )\d+:
        ) [ (\[{{]* \Z
      | {_VALUE} {_JOINT.replace(" ", "[ ]")} (?:[a-zA-Z](?:_\w)?\ ?=\ ?)? [(\[{{]* \Z""",
    re.VERBOSE,
)
# Signs that only look like operators: the end of a tag or of a calculator's note, an arrow, and a bullet.
_NOT_OPERATOR = re.compile(r"(?:<[a-zA-Z/][^<>]*>|>>|[-=]>|^ *\*(?= )) *\Z")
_OTHER_MEASURE = re.compile(rf"\d ?({units.WORD})[⁻⁰¹²³⁴-⁹]*(?:({_JOINT}| (?:to|by|x) )|[ (]*)\Z")
_EQUATION = re.compile(
    rf"(?:\d[a-z](?!\w)|{_VARIABLE}(?: ?[-+]|\^)|[-+] ?{_VARIABLE})(?:[-+*/^(){{}}\d .]|(?<![a-z])[a-z](?![a-z]))*= ?\Z"
)
# What makes the number that precedes a part of something larger.
_PART_OF_WHAT_FOLLOWS = re.compile(
    rf"""(?!(?:st|nd|rd|th)\b){_LETTER} | [(|‰兆\u0305\u0307] | \.\\
      | [)\]}}]* \ ? (?: [\\π∞√^±∓≤≥≠×÷⁻⁰¹²³⁴-⁹] | <(?![/a-zA-Z]{{2}}) | >(?!>)
                     | [-+*/_] \ ? (?: [\\(π√] | [a-zA-Zα-ω](?![a-zA-Z]) | pi\b | sqrt ) )
      | \+ | _\{{
      | \ (?: [b-zα-ω](?![\w'.-]|\ \w\w) | [ixyz]\b(?![-']) | a(?=[.,)}}]|\Z)
          | (?:{_SUFFIXES}|and\ (?:a|one|two|three)[ -](?:half|third|quarter)s?)\b )
      | ,\ ?-? (?: [\\π∞] | [a-z]\ ?[)\],] )""",
    re.VERBOSE,
)
_IN_GRID = re.compile(r"\s*(?:\\\\\s*)?\\end\{(?:\w*matrix|array|cases)")

# Digits between words that the patterns above do not know are a number on their own. That spares most answers them.
_INTRODUCTIONS = ("A:", "nswer:", "####", " is")
_SIMPLE = re.compile(r"-?(?:[1-9][0-9]{0,2}(?:,[0-9]{3}){1,9}|[0-9]{1,99})(?:\.([0-9]{1,2}|[0-9]{4,99}))?").fullmatch
_KNOWN_WORDS = {
    *re.split("[| ]", f"{_FUNCTIONS}|{_INFIXES}|{_SUFFIXES}|{_CONJUNCTIONS}|negative|per|square|sq|cubic"),
    *map(str.lower, units.NAMES),
    *units.SCALES,
}
_BETWEEN_WORDS = re.compile(
    r"(?:.* |\A)([A-Za-z]{2,}+) \$?([0-9]{1,99}+)(?:[.]?\Z|\. | ([a-z]{2,}+)(?=[ .]|\Z))\D*+\Z", re.DOTALL
)


def _decimal(written: str, comma: bool = False) -> Fraction:
    if written.isdecimal():
        return Fraction(int(written))
    if comma and _ONE_GROUP.fullmatch(written):
        return Fraction(written.translate(PLAIN["comma"]))
    digits = written.strip("{}() ").replace(" ", "").replace("'", "")
    if _THOUSANDS.fullmatch(digits) and not re.search(r"\d \d", written):
        return Fraction(digits.replace(",", ""))
    if "," in digits or digits.count(".") > 1:
        digits = digits.replace(".", "").replace(",", ".")
    return Fraction(digits)


def _magnitude(found: re.Match[str], comma: bool) -> Fraction | None:
    if digits := found["digits"]:
        if found.lastgroup == "digits":
            return _decimal(digits, comma)
        if power := found["power"]:
            return _decimal(digits, comma) ** int(_decimal(power))
        return _decimal(digits, comma) * Fraction(10) ** int(_decimal(found["e"] or found["tens"] or "0"))
    fraction = _decimal(found["top"] or found["over"], comma) / _decimal(found["bottom"] or found["under"], comma)
    if whole := found["whole"] or found["units"]:
        # Beside any other fraction, a whole number may be a factor.
        return int(whole) + fraction if 0 < fraction < 1 else None
    return fraction


def _stands_alone(before: str, written: str, after: str, has_unit: bool) -> bool:
    before = "" if _NOT_OPERATOR.search(before) else before
    measure = _OTHER_MEASURE.search(before, max(len(before) - 30, 0))
    return not (
        _PART_OF_WHAT_PRECEDES.search(before, max(len(before) - 24, 0))
        or _PART_OF_WHAT_FOLLOWS.match(after)
        or (measure and measure[1] in units.NAMES and (has_unit or not measure[2]))
        or (not has_unit and "=" in before[-2:] and _EQUATION.search(before, max(len(before) - 60, 0)))
        or ("." in written and after.startswith("..."))
        or ("," in written and before.rstrip().endswith(("(", "[", "{")) and not _THOUSANDS.fullmatch(written))
    )


def _line_of_last_digit(text: str) -> str:
    """Without what is only decoration."""
    if not (last := _UP_TO_LAST_DIGIT.match(text)):
        raise Unreadable("has no number in it")
    end = last.end()
    if _IN_GRID.match(text, end):
        raise Unreadable("ends in a matrix, which is not one number")
    line = text[max(end - _BEFORE, 0) : end].rpartition("\n")[2] + text[end : end + _AFTER].partition("\n")[0]
    line = _DECORATION.sub("", latex.without_markup(east_asian.in_digits(plain_forms(line))))
    if "*" in line or "_" in line:
        line = _EMPHASIS.sub(r"\2", line)
    return units.with_raised_powers(_SPACES.sub(" ", line).strip())


def final_number(text: str, comma: bool = False) -> Number:
    """The number in the last `\\boxed{}`, or else the last number. With `comma`, `1,250` is less than `1.250`."""
    if type(text) is CommaCell:
        return Number(Fraction(text.strip().translate(PLAIN["comma"])), text.strip())
    head, _, word = text.rpartition(" ")
    if not head or (head.endswith(_INTRODUCTIONS) and "\\" not in head):
        if (word := word.removesuffix(".")).isdecimal() and len(word) < 4000:
            return Number(int(word), word)
        if not comma and (simple := _SIMPLE(word)):
            digits = int(word.replace(",", "").replace(".", ""))
            return Number(Fraction(digits, 10 ** len(simple[1])) if simple[1] else digits, word)
    plain = text.isascii() and "\\" not in text and _BETWEEN_WORDS.match(text, max(len(text) - _BEFORE, 0))
    if plain and plain[1].lower() not in _KNOWN_WORDS and plain[3] not in _KNOWN_WORDS:
        return Number(int(plain[2]), plain[2])
    box = latex.boxed(text)
    line = _line_of_last_digit(text if box is None else box.replace("\n", " "))
    found = _FINAL.search(line)
    if found and len(found[0]) < _BEFORE - 40 and (number := _read(found, box is not None, comma)):
        # LaTeX writes a decimal comma in braces, and no list has a unit or a currency.
        if not comma and (pair := _PAIR.fullmatch(number.written)) and not _THOUSANDS.fullmatch(pair[0]):
            written = re.escape(pair[2])
            if not re.search(rf"\{{,\}}{written}|,{written}\s?[€£]|[€£]\s?-?\d+,{written}", text):
                return msgspec.structs.replace(number, members=(int(pair[1]), int(pair[2])))
        return number
    raise Unreadable(f"has its last digits in {shown(line[-60:])}, which cannot be read as one number")


def _read(found: re.Match[str], is_boxed: bool, comma: bool) -> Number | None:
    line, start = found.string, found.start()
    before, after = line[:start], line[found.end() :]
    try:
        if (value := _magnitude(found, comma)) is None:
            return None
    except ZeroDivisionError:
        return None
    if "-" in (found["sign"] or ""):
        value = -value
    elif minus := _MINUS.search(before, max(start - 10, 0)) or (is_boxed and re.fullmatch("- ", before)):
        value, before = -value, before[: minus.start()]
    for _ in range(2):
        if scale := _SCALE.match(after):
            value, after = value * units.SCALES[scale[1].lower()], after[scale.end() :]
    unit, after = units.read(after)
    is_only_math = is_boxed or not before
    if (
        not _stands_alone(before, found[0], after, bool(unit))
        or (is_only_math and after.startswith("!"))
        or (is_boxed and re.search(r"[+=^]| - |\b(?:or|and)\b", after))
        or (is_boxed and re.search(r"\d", before) and not before.rstrip().endswith("="))
    ):
        return None
    grouped = value * 1000 if not comma and "." in found[0] and _ONE_GROUP.fullmatch(found[0]) else None
    return Number(value, line[len(before) : len(line) - len(after)].strip(), unit, grouped=grouped)


def same(wanted: Number, given: Number, tolerance: int | Fraction) -> bool:
    """A percentage equals its own figure and its share: `35%` is both `35` and `0.35`."""
    if not (wanted.unit or given.unit):
        return -tolerance <= given.value - wanted.value <= tolerance if tolerance else given.value == wanted.value
    values = [given.value]
    if {wanted.unit, given.unit} == {(), ("%",)}:
        values.append(given.value * (100 if wanted.unit else Fraction(1, 100)))
    return units.agree(wanted.unit, given.unit) and any(-tolerance <= v - wanted.value <= tolerance for v in values)


def comma_reference(text: str) -> Number:
    """A stored number comes as text with a decimal point, whatever the notation of the texts around it."""
    if type(text) is not CommaCell and "." in text and text[-1] != "0" and _ONE_GROUP.fullmatch(text):
        raise Unreadable(f"is {text}, which may have a decimal point. Write it with a comma or with no mark")
    return final_number(text, comma=True)


def doubt(wanted: Number, given: Number | None, answer: str) -> str | None:
    """Why the notation decides the verdict, if it does. `given` is None for an answer that is not one number."""
    if wanted.members:
        if given is None:
            differs = set(wanted.members) <= set(map(int, re.findall(r"-?\d{1,99}", answer[-_BEFORE:])))
        elif given.members:
            differs = (sorted(given.members) == sorted(wanted.members)) != (given.value == wanted.value)
        else:
            differs = given.value in (wanted.value, *wanted.members)
        return f"{wanted.written} may be a list or have a decimal comma" if differs else None
    if given is None or not (given.members or given.grouped or wanted.grouped):
        return None
    if given.members and given.value == wanted.value and latex.boxed(answer) is not None:
        return f"{given.written} may be a list or have a decimal comma"
    for one, other in ((wanted, given), (given, wanted)):
        if one.grouped == other.value and units.agree(one.unit, other.unit):
            return f"{one.written} may have a point between thousands"
    return None
