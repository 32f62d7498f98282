import pytest

from marksheet.evaluators.builtin import find
from marksheet.model.errors import RowError

EQUAL = [
    (r"\frac{1}{2}", "0.5"),
    (r"\frac{1}{3}", "It is about 0.333333."),
    ("x^2+2x+1", "The answer is (x+1)^2."),
    (r"\sqrt{8}", r"So we get 2\sqrt{2}"),
    (r"$\{1, 2\}$", r"First \boxed{3}, but no: \boxed{\{2, 1\}}"),
    ("xy + 1", "1 + yx"),
    ("-3", "The answer is -3"),
    ("1000", "She pays $1,000."),
    ("18", "That makes **18** eggs."),
    ("5", "Step 2: 5 and that is all."),
    ("10%", "0.1"),
    ("18", "She sells 9 eggs. #### 18"),
    ("18", "With $x = 9$ eggs, the answer is 18."),
    ("60", "It is $20+$40=$<<20+40=60>>60.\nSo she pays 60"),
    ("18", "That is €18 (with tax)"),
    ("18", "She sells `18` eggs a day."),
    ("0.5", "2**-1"),
    ("1000", r"1\,000"),
    ("1.5", "1 1/2"),
    (r"\frac{\pi}{2}", "pi/2"),
    (r"\sin x", "sin(x)"),
    (r"\sqrt{2} x^2 / 2", "½ √2 x²"),
    ("a + 2", "It is 2 + a"),
    ("East", r"\boxed{east}"),
    ("10%", "10"),
    ("x^2", "x**2"),
    ("0.001", "1e-3"),
    (r"\frac{\pi}{2}", r"With $x = 1$, the angle is $\pi/2$."),
    ("4", "<think>5</think>x = 4"),
    (r"\text{no solution}", r"\boxed{\text{no solution}}"),
    (r"\sqrt2", "2**0.5"),
    (r"\sqrt2", "2 ** .5"),
    ("2^{0.5}", r"It is $\sqrt{2}$."),
    (r"\frac{1}{\sqrt{x}}", "x^(-0.5)"),
    (r"2\sqrt2", r"So $2^{1.5}$"),
    (r"\sqrt2", "1.414214"),
    ("1.414214", r"\sqrt2"),
    (r"\frac{\pi}{2}", r"0.5\pi"),
    (r"\frac{\sqrt{3}}{2}", r"0.5\sqrt{3}"),
    ("18", "The answer is 18!"),
    ("18", "She makes **18**!! Well done."),
    ("18", "With $x = 9$, the answer is 18! 🎉"),
    ("2/3", "It is 2/3!"),
    ("120", "5!"),
    ("120", "There are 5! ways"),
    ("120", "The answer is 5!."),
    ("120", "The answer is $5!$"),
    ("20", "The answer is 5!/3!"),
    ("18!", "The answer is 18!"),
    ("yes", "Yes."),
    ("yes", "The answer is **yes**!"),
    (r"\text{No}", "no"),
    ("xy", "yx"),
    ("kn", "k n"),
    ("rh", r"h \cdot r"),
    ("red, blue", "blue, red"),
    (r"\frac{1}{2} b h", r"\frac{hb}{2}"),
    (r"\frac{1}{2}ab", r"So the area is $\frac{ab}{2}$."),
    ("a + b + c", "c + b + a"),
    ("ax + by", r"\boxed{by + ax}"),
    (r"\pi r^2 h", r"\boxed{h \pi r^2 \text{ cm}^3}"),
    (r"2\sqrt3", r"\boxed{2\sqrt{3} m}"),
    (r"2\sqrt3", r"\boxed{\sqrt{12} cm}"),
    (r"2\sqrt3", r"\boxed{\sqrt{12} square units}"),
    (r"2\sqrt3 \text{ m/s}^2", r"$\sqrt{12}\,\mathrm{m}/\mathrm{s}^{2}$"),
    (r"\sqrt2, 3", r"\boxed{3 \text{ cm}, \sqrt2 \text{ cm}}"),
    (r"\sqrt2 \text{ cm^{2}}", r"\boxed{2/\sqrt2 \text{ square centimeters}}"),
    (r"4:30 \text{ p.m.}", r"\boxed{4:30 pm}"),
    ("x = 5", r"\boxed{x = 5 \text{ cm}}"),
    ("2 3", "2 3"),
]
UNEQUAL = [
    (r"\sqrt2", "2**0.51"),
    ("120", "The answer is 5!"),
    ("5", r"It is \boxed{5!}"),
    ("yes", "sey"),
    ("no", "on"),
    ("AB", "BA"),
    (r"\text{yes}", "sey"),
    ("no solution", "on solution"),
    ("(yes, no)", "(sey, on)"),
    ("(yes, no)", "(no, yes)"),
    ("yes", "The answer is not yes."),
    ("2", r"2\sqrt{2}"),
    ("2", r"The answer is 2\sqrt{2}."),
    ("1", "x+1"),
    ("3", "The answer is -3"),
    ("0.0000001", "0.0000002"),
    ("0", "1e-9"),
    ("(0, 1]", "(0, 1)"),
    ("(1, 2)", "(2, 1)"),
    ("3", r"\boxed{3}, no, \boxed{4}"),
    ("3", r"3, so \boxed{3"),
    ("3", ""),
    ("4", "It is 3 or 4."),
    ("3 or 4", "4"),
    ("xy", "ab"),
    ("9", "With $x = 9$ eggs, the answer is 18."),
    ("0", "1 000"),
    ("east", "seat"),
    ("ABC", "CBA"),
    ("3", "I do not know."),
    ("a b c", "a"),
    ("2 a b", "2"),
    (r"\pi r^2 h", r"\pi r^2"),
    (r"\frac{1}{2}ab", "0.5"),
    ("x^2 + 3t", "x^2 + 3"),
    ("x + 2", "So $x + 2c$"),
    ("1 + 2s", "3"),
    (r"\sqrt2", r"\boxed{\sqrt2 \text{ cm} + 4 \text{ cm}}"),
    (r"\sqrt2 \text{ cm}", r"\boxed{\sqrt2 m}"),
    (r"\sqrt2 \text{ cm}^2", r"\boxed{\sqrt2 \text{ cm}^3}"),
    (r"4:30 \text{ p.m.}", r"\boxed{4:30 \text{ a.m.}}"),
    (r"\sqrt2", r"\boxed{\sqrt2 \text{ million}}"),
    ("5", r"\boxed{3 + 2\mathrm{i}}"),
    (r"\mathbf{a} + 2\mathbf{b}", r"\boxed{\mathbf{a} + 2\mathbf{c}}"),
    ("right triangle", r"\boxed{right angle}"),
    ("infinitely many", r"\boxed{infinitely often}"),
    ("2 3", "6"),
    ("2 3", "5"),
]


def score(expected, actual):
    return find("math_match").bind({}, ["expected", "actual"])(expected, actual)


@pytest.mark.parametrize(("expected", "actual"), EQUAL + UNEQUAL)
def test_answers_are_compared_as_mathematics(expected, actual):
    result = score([expected], actual)
    assert result["score"] == ((expected, actual) in EQUAL), result


def test_any_reference_passes_and_a_blank_one_is_an_error():
    assert score(["1", "2"], r"\boxed{2}")["rationale"] == "Expected 1 or 2, and found 2."
    assert score(["1", "2"], "4/2")["score"] == 1
    for unclear in (" ", "From 1 to 2"):
        with pytest.raises(RowError, match="not one formula"):
            score([unclear], "2")


def test_an_answer_that_takes_too_long_is_an_error(monkeypatch):
    monkeypatch.setattr("marksheet.evaluators.builtin.mathematics.SECONDS", 1)
    with pytest.raises(RowError, match="took over"):
        score(["1"], "9^{9^{9^{9}}}")
