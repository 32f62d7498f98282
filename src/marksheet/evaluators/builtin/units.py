"""The units and the words of scale that may follow a number or a formula."""

import re

from marksheet.evaluators.builtin.latex import without_markup

# Each group is one unit, under its first name. A name of three letters or more also takes a plural s.
_UNITS = """
    % percent pct, ° deg degree, °C celsius, °F fahrenheit, rad radian,
    nm, μm, mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre,
    in inch inches, ft foot feet, yd yard, mi mile, unit, acre, ha hectare,
    mg milligram, g gram, kg kilogram kilo, ton tonne, oz ounce, lb lbs pound,
    ml mL milliliter millilitre, L l liter litre, gal gallon, cup, mol mole,
    ms millisecond, s sec second, min minute, h hr hrs hour, day, week, month, year yr yrs, am AM, pm PM,
    mph, kph, N newton, J joule, kJ, cal calorie, kcal, eV, W watt, kW, kWh, V volt, Hz, kHz, MHz, GHz, Pa, kPa,
    KB kB, MB, GB, TB, dollar USD, cent ¢, euro EUR
"""
NAMES = {
    form: names[0]
    for names in map(str.split, _UNITS.split(","))
    for name in names
    for form in ((name, f"{name}s", name.title(), f"{name.title()}s") if len(name) > 2 else (name,))
}
SCALES = {
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
    "lakh": 10**5,
    "crore": 10**7,
    "tausend": 10**3,
    **dict.fromkeys(("millionen", "mio", "millions", "millones", "millón"), 10**6),
    **dict.fromkeys(("milliarde", "milliarden", "mrd", "milliard", "milliards"), 10**9),
    "ร้อย": 100,
    "พัน": 10**3,
    "หมื่น": 10**4,
    "แสน": 10**5,
    "ล้าน": 10**6,
    "百": 100,
    "千": 10**3,
    "万": 10**4,
    "萬": 10**4,
    "亿": 10**8,
    "億": 10**8,
    "천": 10**3,
    "만": 10**4,
    "억": 10**8,
}
# 千克 and the like are kilograms, not thousands, and พันธุ์ is a species.
SCALE = rf"(?i:{'|'.join(SCALES)})(?![a-zA-Z克米瓦卡ธ])"
WORD = r"(?:[%¢]|°(?:[CF](?![a-zA-Z]))?|[a-zA-Zμ]++)"

# A unit's power is written raised, which leaves the number's own digits the last in the text.
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_POWER = re.compile(r"(?<![a-zA-Z\\])([a-zA-Zμ]++)(?:\^(?:\{(-?\d)\}|(-?\d))|(?<=m)([23]))(?!\d)")
_FACTOR = re.compile(rf"( ?/ ?| per | ?[×·] ?|[ -]?)(square |sq\.? |cubic )?({WORD})([⁻⁰¹²³⁴-⁹]*)( squared| cubed)?")
_WORDED = {"square ": "²", "sq ": "²", "sq. ": "²", " squared": "²", "cubic ": "³", " cubed": "³"}
_SPEEDS = {"mph": ["mi", "/h"], "kph": ["km", "/h"]}
_PREPOSITION = re.compile(r" in [a-zA-Z]")

# After a formula, letters are a unit or a noun only where they cannot well be variables.
_SHORT = "|".join(name for name in NAMES if len(name) == 3) + "|cm|mm|km|kg|ft|lb|hr|yr|am|pm|sq|per"
_IN_TEXT = rf"\\(?:text|mbox)\{{(?![^mshglLNJVWCFK]\}}|\s*{SCALE})(?:[^{{}}]|\{{[^{{}}]*\}})*\}}"
_NOUN = rf"(?<=\s)(?!{SCALE}|abcd|wxyz)[a-z]{{4,}}"
_WRITTEN = rf"(?:{_IN_TEXT}|(?<![a-zA-Z\\])(?:{_SHORT}|{_NOUN})\b)(?:\^\{{?-?\d\}}?)?"
_AFTER_FORMULA = re.compile(
    rf"(?:(?<=[\d}})\]!%])|(?<=\b[a-zA-Z])|(?<=\\pi)|(?<=\\circ))(?:\\[,; ]|[\s~]){{0,9}}{_WRITTEN}"
    rf"(?:(?:[\s/]|\\cdot){{0,9}}(?:{_WRITTEN}|(?<=/)[sh]\b)){{0,9}}(?=\s*(?:,|and\b|\Z))"
)
_SYMBOL_AFTER_CONSTANT = re.compile(r"((?:\\[a-zA-Z]++|[^a-zA-Z])*(?:[\d})]|\\pi))( +[msghl](?:/[sh])?)")


def _raised(found: re.Match[str]) -> str:
    return found[1] + found[found.lastindex or 0].translate(_RAISED) if found[1] in NAMES else found[0]


def with_raised_powers(text: str) -> str:
    if "^" not in text and "m2" not in text and "m3" not in text:
        return text
    return _POWER.sub(_raised, text)


def read(text: str) -> tuple[tuple[str, ...], str]:
    """The unit that the text starts with, as factors such as `m` and `/s²`, and the rest of the text."""
    factors: list[str] = []
    while not _PREPOSITION.match(text) and (found := _FACTOR.match(text)) and found[3] in NAMES:
        joint, before, name, power, after = found.groups()
        power = power or _WORDED.get(before or after, "")
        divides = (joint.strip() in ("/", "per")) != power.startswith("⁻")
        power = power.removeprefix("⁻")
        if factors == ["°"] and NAMES[name] in ("°C", "°F"):
            factors.pop()
        factors += _SPEEDS.get(name) or ["/" * divides + NAMES[name] + ("" if power == "¹" else power)]
        text = text[found.end() :]
    return tuple(factors), text


def split_formula(formula: str) -> tuple[str, tuple[str, ...]]:
    """A formula in LaTeX without its units, and the last of them. A bare letter is a unit only after a constant."""
    if constant := _SYMBOL_AFTER_CONSTANT.fullmatch(formula):
        bare, written = constant.groups()
    else:
        bare, written = _AFTER_FORMULA.sub("", formula), "".join(_AFTER_FORMULA.findall(formula)[-1:])
    return bare, read(with_raised_powers(without_markup(written).replace(".", "").strip()))[0]


def agree(left: tuple[str, ...], right: tuple[str, ...]) -> bool:
    """Whether two units can be the same. One side may leave out the unit, or its end, as in `5 km` for `5 km/h`."""
    if any(side and side[0].startswith("/") for side in (left, right)):
        left, right = (tuple(each for each in side if each.startswith("/")) for side in (left, right))
    return all(a == b or {a, b} in ({"°", "°C"}, {"°", "°F"}) for a, b in zip(left, right))
