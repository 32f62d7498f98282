import random
import re

import pytest

from marksheet.evaluators.builtin import find
from marksheet.model.errors import RowError

match = find("numeric_match").bind({}, ["expected", "actual"])


def passes(expected, actual):
    return match(expected, actual)["score"] == 1


# Each number, and ways to write it.
WRITTEN = {
    "1234567.5": ["1,234,567.50", "1 234 567,5", "1.234.567,5", "12,34,567.5", "1'234'567.5", "1\u202f234\u202f567.5"],
    "10000": [r"10,\!000", "10{,}000", r"10\,000", "1e4", "1E+04", "10^4", "10⁴", "10**4", "1万", "10 thousand"],
    "300000000": [r"3 \times 10^8", r"3\cdot10^{8}", "3 x 10^8 m/s", "3×10⁸", "3*10**8", "300 million", "3亿"],
    "0.00025": [r"2.5 \times 10^{-4}", "2.5×10⁻⁴", "2.5e-4", ".00025", "0.025%", "1/4000"],
    "0.75": ["3/4", "3 / 4", r"\frac{3}{4}", r"\dfrac34", r"\frac 3{4}", "¾", "75%", r"75\%", "75 percent", "0,75"],
    "-0.75": [r"-\frac{3}{4}", r"\frac{-3}{4}", r"- \frac34", "-3/4", "3/-4", "−¾", "-.75"],
    "5.5": ["5 1/2", "5½", r"5\frac{1}{2}", r"5 \frac12", "5 and 1/2", "５．５", "٥٫٥", "$5.50", r"\$5.50", "5,50 €"],
    "35000": ["3万5000円", "3万5千", "3万5,000", "3만 5천 원", "35 Tausend", "3.5 หมื่น"],
    "125000000": ["1億2500万", "1億2千5百万", "125 Millionen", "125 Mio. Euro", "125 ล้านบาท"],
    "0.25": ["4分の1", "4分之1", "百分之25", "0,25"],
    "-3": ["零下3度", "マイナス3です", "ลบ 3"],
    "-8": ["−8", "–8", "-$8", "$-8", r"-\$8", "minus 8", "negative 8", "负8", "x=-8", "x = - 8", "(-8)", "-2^3", "－8"],
    "36": [
        *("36 cm^2", "36cm²", r"36 \text{ cm}^2", r"36\mbox{ inches}^2", "36 m2", "36 m s^{-2}", "36 square feet"),
        *(r"36^\circ", r"36^{\circ}", "36°C", "36 apples", "36th", "$36/hour", "a 36-year wait", "36個", "36개"),
        *("**36**", "*36*", "`36`", "$36$", r"\(36\)", r"\textbf{36}", '{"answer": 36}', "<answer>36</answer>"),
        *("4 * 9 = 36", "<<4*9=36>>36", "4 → 36", "x_1 = 36", "f(2) = 36", "3 dozen", "US$36", "36 in total"),
    ],
}
# None of these is one number.
OTHERS = [
    *("(3, 4)", "(3,4)", "(-2, 7]", r"(-\infty, 3]", r"[2, \infty)", r"\left( 3, \frac{\pi}{2} \right)", "(x, 5)"),
    *(r"(2,12) \cup (12,102)", r"x \in [-2,7]", r"\{1, 2\}", "1, -2", "3, 5, 7", "1,2,3", "3 or 5", "x = 3, y = 5"),
    *(r"3 \text{ and } 5", r"\sqrt{51}", r"3\sqrt{13}", r"11\sqrt2", "√2", "2√3", r"\sqrt[3]{7}", "sqrt(2)", "1 ± 2"),
    *(r"\frac{\sqrt{3}}{3}", r"1 \pm \sqrt{19}", r"7\pi", r"18 \pi", "2π", "2 pi", r"\frac{\pi}{6}", "pi/4", "6+9i"),
    *("6 - 5i", "-2 + 7i", "52_8", "4210_{5}", "101₂", "52 base 8", "0x1F", "x^2", "x²", "x^3+3x-6", "2x", "2 x", "5k"),
    *("y = 2x + 3", "5x - 7y + 11z + 4 = 0", "x^2 + y^2 = 25", r"\frac{x}{5}", r"\frac{5}{x}", "5/x", "5 + x", "x-8"),
    *(r"\begin{pmatrix} -1/3 \\ 2/3 \end{pmatrix}", "\\begin{bmatrix}\n1 \\\\\n2\n\\end{bmatrix}", "x < 5", "5 ≤ x"),
    *(r"x \le 5", "3:4", "3 : 4", r"4:30 \text{ p.m.}", "2024-03-15", "3/15/2024", "1.2.3", "3-5", "3 to 5", "30°15'"),
    *("5 feet 3 inches", "2 hours and 30 minutes", "3 cm by 5 cm", "5'3\"", r"0.\overline{3}", r"0.1\overline{6}"),
    *("0.333...", r"\log_2 8", "ln 2", r"\sin 30^\circ", "|-5|", "2^{1/2}", "2^n", "e^2", r"\binom{5}{2}", "(5)^n"),
    *("5 oder 8", "5 bis 8", "5または8", "5 หรือ 8", "根号2", "▲8", "5‰", "not 5", "3万2億"),
    *("3 out of 5", "3万5", "三分之2", "5 and a half", "2 thirds", "5 squared", "1/0", "2(3)", "-(5)", "7 3/2", "5!"),
]
SENTENCES = ["{}", "The answer is {}.", r"So $\boxed{{{}}}$, in 2 steps.", "First 7.\n\n**Answer:** {}", "答案是{}。"]


@pytest.mark.parametrize("number", WRITTEN)
def test_a_number_is_read_however_it_is_written(number):
    for written in WRITTEN[number]:
        for text in (written, f"The answer is {written}.", f"We had 7 at first.\n\n**Answer:** {written}\nDone."):
            assert passes(number, text), text
        assert passes(written, written), written


def test_what_is_not_one_number_fails_as_an_answer_and_is_an_error_as_a_reference():
    for other in OTHERS:
        assert "one number" in match("1", other)["rationale"], other
        with pytest.raises(RowError, match=r"'expected' .* one number"):
            match(other, other)


def changed(text, chance):
    """With one digit changed, or one sign."""
    edits = [(digit.span(), str((int(digit[0]) + chance.randint(1, 9)) % 10)) for digit in re.finditer(r"\d", text)]
    edits += [(sign.span(), "+" if sign[0] != "+" else "-") for sign in re.finditer(r"[-−–+](?![a-z]{2})", text)]
    edits += [((0, 0), "-")] * text[0].isdecimal()
    (start, end), new = chance.choice(edits or [((0, 0), "9")])
    return text[:start] + new + text[end:]


def test_no_answer_passes_with_one_digit_or_sign_changed():
    chance, compared = random.Random(12), 0
    # The working before a result is not part of it.
    forms = [form for forms in WRITTEN.values() for form in forms if not re.search(r"\d.*[=→]", form)] + OTHERS
    for form in forms:
        for _ in range(30):
            # Digits from 2, so that no change leaves the value as it was, as that of 1^2 to 1^3 does.
            reference = re.sub("[2-9]", lambda _: str(chance.randint(2, 9)), form)
            answer = chance.choice(SENTENCES).format(changed(reference, chance))
            try:
                assert not passes(reference, answer), (reference, answer)
                compared += 1
            except RowError:
                # Nor may it pass for any of the numbers that it is made of. In a sentence, `5!` is an exclamation.
                parts = re.findall("[0-9]+", reference) if form in OTHERS and form not in ("5!", "1/0", "7 3/2") else []
                unchanged = chance.choice(SENTENCES).format(reference)
                assert not any(passes(part, unchanged) for part in parts), unchanged
    assert compared > 2000


@pytest.mark.parametrize(
    ("expected", "actual", "same"),
    [
        ("36 m^2", "36 square metres", True),
        ("36 m^2", "36 m^3", False),
        ("5 km", "5 m", False),
        ("60 mph", "60 miles per hour", True),
        ("60 mph", "60 km/h", False),
        ("20°C", "20 degrees Celsius", True),
        ("20°C", "20°F", False),
        ("5 pm", "5 am", False),
        ("35%", "0.35", True),
        ("35%", "0.35%", False),
        ("5", "5 million", False),
        ("5", "5千克", True),
        ("5", "The answer is 5!", True),
        ("5", "After 3 days, 5 remain.", True),
        ("5", "Step 3: 5", True),
        ("5", "It is 5 - as I said.", True),
        ("5", r"\boxed{x}, in 5 steps", False),
        ("5", r"\boxed{5", False),
        ("5", r"\boxed{3 \text{ red and then } 5}", False),
        ("2", r"\boxed{2 - ab}", False),
        ("0.5", r"\frac{1}{2} a", False),
        ("5", "It is less than 5.", False),
        ("0.333", "1/3", False),
        ("7", r"\boxed{5} or \boxed{7}", False),
        ("7", r"$x = \boxed{5}$, $x = \boxed{7}$", False),
        ("7", r"\boxed{5} \text{ and } \boxed{7}", False),
        ("7", r"\boxed{7}, \boxed{7}", True),
        ("7", r"We get \boxed{5} and then correct it to \boxed{7}", True),
        ("5", r"Put it in \boxed{}. The answer is 5", True),
    ],
)
def test_what_surrounds_a_number(expected, actual, same):
    assert passes(expected, actual) is same


def test_the_shortcuts_for_plain_text_read_what_the_patterns_read():
    chance = random.Random(3)
    pieces = (
        "we have is Answer: of to and a half by x root base minus per square feet in total million pi apples 3 40 $7 "
        "-3 3.0 3,000 -0.25 1.200 0,300"
    )
    for _ in range(5000):
        text = " ".join(chance.choices(pieces.split(), k=chance.randint(1, 6))) + chance.choice(["", "."])
        # A backslash on a later line closes the shortcuts.
        assert match("3", text) == match("3", text + "\n\\"), text


@pytest.mark.parametrize(
    ("expected", "actual", "auto", "point", "comma"),
    [
        ("1,2", "1.2", None, None, True),
        ("1,2", r"\boxed{2,1}", None, None, False),
        ("1,2", "x = 1 or x = 2", None, None, False),
        ("1,2", "One root is 1, and the other is 2", None, None, False),
        ("1,2", r"\boxed{1,2}", True, None, True),
        ("2,5", "7,5", False, None, False),
        ("2,5", "7", False, None, False),
        ("2{,}5", "2.5", True, True, True),
        ("2,50 €", "2.5", True, True, True),
        ("2,5 km", "2.5", True, True, True),
        ("1.2", r"\boxed{1,2}", None, False, True),
        ("2.5", "Das Ergebnis ist 2,5.", True, False, True),
        ("1200", "Das sind 1.200 Euro.", None, False, True),
        ("1.200", "1200", None, False, True),
        ("1.25", "1,250", False, False, True),
        ("1.125", "1.125", True, True, None),
        ("1200", "1.300", False, False, False),
    ],
)
def test_a_verdict_that_depends_on_the_decimal_mark_needs_it_declared(expected, actual, auto, point, comma):
    for decimal, outcome in (("auto", auto), ("point", point), ("comma", comma)):
        declared = find("numeric_match").bind({"decimal": decimal}, ["expected", "actual"])
        if outcome is None:
            with pytest.raises(RowError, match="decimal=comma" if decimal == "auto" else "'expected'"):
                declared(expected, actual)
        else:
            assert declared(expected, actual)["score"] == outcome, decimal


def test_the_rationale_gives_both_numbers():
    assert match(["1/4", "2"], "It is 3/4 cups.")["rationale"] == "Expected 1/4 or 2, and found 3/4 cups."


def test_a_huge_number_is_never_read_in_part():
    for text in (
        "1" + "0" * 5000 + "7",
        "1" + ",000" * 300 + ",007",
        "9^999999999",
        "7e99999999",
        "0." + "0" * 900 + "7",
    ):
        assert not passes("7", text)
