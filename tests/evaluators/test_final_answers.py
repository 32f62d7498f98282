"""The ways in which models dress a final answer."""

import pytest

from marksheet.evaluators.builtin import find

WORKINGS = ["", "She sells $9 \\times 2 = 7$.\n\n", "First, \\(3 + 4 = 7\\).\n", "**Step 1:** 3 * 4 is 7\n\n"]
DRESSES = [
    *("**Answer:** @", "**Answer: @**", "**Answer**: @", "**Final answer:**\n@", "Final Answer: **@**", "**Total:** @"),
    *("*Answer:* @", "Answer: *@*", "Answer: _@_", "__Answer:__ @", "***Answer: @***", "Answer: `@`", "```\n@\n```"),
    *("### Final Answer\n@", "## Answer: @", "#### @", "> **Answer:** @", "- **Answer:** @", "* Answer: @"),
    *("| Item | Value |\n|---|---|\n| Answer | @ |", "| **Total** | **@** |", "So it is **@**.", "Answer: @ ✅"),
    *("**\\boxed{@}**", "**Answer: $\\boxed{@}$**", "**Answer:** $@$", "**Answer:** \\(@\\)", "\\boxed{\\textbf{@}}"),
    *("<answer>@</answer>", "<answer>\n@\n</answer>", "<answer>@</answer>\nThat took 7 steps.", "Answer: <b>@</b>"),
    *('{"answer": "@"}', '```json\n{"final_answer": "@", "confidence": 7}\n```', 'The answer is "@".'),
    *("Final Answer: The final answer is $@$. I hope it is correct.", "**Answer:** @\n\nLet me know if that helps!"),
]
NUMBER_DRESSES = [
    *('{"answer": @}', '{"result": @}', '{"answer": @, "steps": 7}', "**Answer:** $@", "**Answer: \\$@**"),
    *("**Answer:** @ eggs", "Answer: @ km/h", "Answer: @ m", "She makes $@.00 a day.", "Answer: @ (in all)", "[@]"),
    *("\\boxed{@ \\text{ eggs}}", "\\boxed{\\$@}", "\\boxed{@ eggs}", "Answer: @ USD", "Answer:@", "答案是@。"),
    *("Answer: @ (that's option B)", "Answer: @ - the total", "Answer: @\n\n---\n*Hope this helps :)*", "It is @!"),
]


def passes(name, expected, actual):
    return bool(find(name).bind({}, ["expected", "actual"])([expected], actual)["score"])


@pytest.mark.parametrize("name", ["numeric_match", "math_match"])
@pytest.mark.parametrize("number", ["18", "1,250"])
def test_a_number_is_found_however_it_is_dressed(name, number):
    texts = [working + dress.replace("@", number) for working in WORKINGS for dress in DRESSES]
    texts += [working + dress.replace("@", "18") for working in WORKINGS for dress in NUMBER_DRESSES if number == "18"]
    assert [text for text in texts if not passes(name, number.replace(",", ""), text)] == []
    assert [text for text in texts for wrong in ("7", "-18", "250") if passes(name, wrong, text)] == []


@pytest.mark.parametrize(("expected", "formula"), [(r"\sqrt2", "2**0.5"), ("1 + x^2", "x^2+1"), (r"\pi", r"\pi")])
def test_a_formula_is_found_however_it_is_dressed(expected, formula):
    texts = [working + dress.replace("@", formula) for working in WORKINGS[:2] for dress in DRESSES]
    assert [text for text in texts if not passes("math_match", expected, text)] == []
    assert [text for text in texts if passes("math_match", "7", text)] == []


@pytest.mark.parametrize(
    ("expected", "actual", "right"),
    [
        ("0.5", r'{"answer": "\\frac{1}{2}"}', True),
        ("0.5", r'{"answer": "\frac{1}{2}"}', True),
        ("5 million", "**Answer:** 5,000,000", True),
        ("5", "**Answer:** 5 million", False),
        ("18 cm", "**Answer:** 18 km", False),
        ("18", "The answer is $18$. That took 3 steps.", True),
        ("18", "She makes $18$ dollars in 1 day.", True),
        ("x^2", "So we get $x^2$.\nThat took 3 steps.", True),
        ("x^2 y^3", "x**2 * y**3", True),
        ("abc", "a*b*c", True),
        ("a_1 + a_2", "**Answer:** a_2 + a_1", True),
        ("|x| + 1", "1 + |x|", True),
        ("2", "There are 2 cases, so it is $n$.", False),
        ("2", "There are 2 cases. The answer is n.", False),
        ("2", "There are 2 cases, so it is π.", False),
        ("2", r"\boxed{2 xy}", False),
        ("2", r"\boxed{2k}", False),
        ("2", "The answer is 2 sin x", False),
        ("2", r"\boxed{2 rh}", False),
        ("2", "With $x = 2$, the answer is n.", False),
        ("18", "**Answer:** 18, the value of $x$", True),
        ("2", "The answer is 2 e.", False),
        ("2", "So $2 R h$.", False),
        ("5", "There are 5! ways", False),
        ("5", "The answer is $5!$", False),
        ("18", "**Answer:** 17 or 18", False),
    ],
)
def test_dressing_is_told_from_mathematics(expected, actual, right):
    assert passes("math_match", expected, actual) == right
