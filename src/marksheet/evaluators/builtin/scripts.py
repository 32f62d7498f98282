"""Unicode: the forms that write the same thing, and the scripts that put no spaces between words."""

import re
import unicodedata

HAN = "\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
# Thai and Lao, Tibetan, Myanmar, Khmer, and the kana.
OTHER_UNSPACED = "\u0e00-\u0eff\u0f00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u31f0-\u31ff\uff66-\uff9f"
# Korean has spaces, but joins its particles to the word before.
JOINED = f"{HAN}{OTHER_UNSPACED}\uac00-\ud7a3"

_RAISED_OR_FRACTION = re.compile("([⁺⁻]?[⁰¹²³⁴-⁹ⁿ]+)|([₀-₉]+)|([¼-¾⅐-⅞])")
_OTHER_DIGIT = re.compile(r"(?![0-9])\d")
_SAME = {
    **dict.fromkeys("‐‑‒–−", "-"),
    **dict.fromkeys("‘’ʼ′", "'"),
    **dict.fromkeys("“”„", '"'),
    **dict.fromkeys("⁄∕", "/"),
    **dict.fromkeys("\u00ad\u200b\u200e\u200f\u2060\ufe0f\ufeff", ""),
    "\u066a": "%",
    "\u066b": ".",
    "\u066c": ",",
}
_VARIANT = re.compile(f"[{''.join(_SAME)}]")


def _spelled_out(found: re.Match[str]) -> str:
    if found[3]:
        return " " * found.string[found.start() - 1 : found.start()].isdecimal() + found[0]
    return ("^" if found[1] else "_") + found[0]


def plain_forms(text: str) -> str:
    """NFKC, with ASCII digits, dashes and quotes. Unlike NFKC alone, it keeps `2³` from `23` and `5½` from `51/2`."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", _RAISED_OR_FRACTION.sub(_spelled_out, text.replace("º", "°")))
    return _OTHER_DIGIT.sub(lambda digit: str(int(digit[0])), _VARIANT.sub(lambda found: _SAME[found[0]], text))
