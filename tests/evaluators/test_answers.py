"""How answers are found in outputs, and compared with references."""

import re
import string
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import sentence_bleu
from support import read_jsonl

from marksheet.evaluators.builtin import find
from marksheet.evaluators.judge import replies
from marksheet.model.errors import RowError

ANSWERING = ["numeric_match", "normalized_match", "token_f1", "includes", "choice", "rouge", "bleu"]


def score(name, expected, actual, **options):
    definition = find(name)
    values = [input_.convert(value) for input_, value in zip(definition.inputs, (expected, actual))]
    result = definition.bind(options, ["expected", "actual"])(*values)
    return result["score"] if type(result) is dict else result


def test_every_answer_case_holds():
    for case in read_jsonl(Path(__file__).with_name("answer_cases.jsonl")):
        try:
            assert score(case["evaluator"], case["expected"], case["actual"]) == case["passes"], case
        except RowError:
            assert case["expected"] == r"\sqrt{2}" and not case["passes"]


SAME = [
    *(("1,000", "1000"), ("U.S.A.", "USA"), ("e-mail", "Email"), ("well-known", "well known"), ("ＡＢＣ１", "abc1")),
    *(("Straße", "STRASSE"), ("Oslo", "**Oslo**."), ("-8", "−8"), ("x+1", "x + 1"), ("a dog", "Dog!"), ("٣", "3")),
    *(
        ("Москва", "«москва»"),
        ("東京 タワー", "東京タワー"),
        ("किताब", "किताब।"),
        ("(0, 1]", "(0,1]"),
        ("Oslo", "- Oslo"),
    ),
    *(("McDonald's", "McDonalds"), ("-$5", "$-5"), ("COVID-19", "covid 19"), ("", " "), ("5 km", "5km")),
]
DIFFERENT = [
    *((".5", "5"), ("3:30", "330"), ("2³", "23"), ("5½", "51/2"), ("50%", "50"), ("$5", "€5"), ("x<5", "x>5")),
    *(("C", "C++"), ("A", "A-"), ("O-", "O+"), ("A", "the"), ("Vitamin A", "Vitamin"), ("A, B", "B"), ("?", "!")),
    *(("👍", "👎"), ("(0, 1]", "(0, 1)"), ("2*(3+4)", "2*3+4"), ("x+1", "x-1"), ("-x", "x"), ("a*b", "a/b")),
    *(
        ("किताब", "कातिब"),
        ("ไม้", "ไม่"),
        ("v1.2", "v12"),
        ("1,5", "15"),
        ("x != 1", "x = 1"),
        ("the", ""),
        ("-€5", "€5"),
    ),
    *(("2^-3", "2^3"), ("1e-5", "1e5"), ("是-8", "是8"), ("1-2", "12")),
    *(("f'(x)", "f(x)"), ("A and B", "and B")),
]


def test_normalising_overlooks_form_and_keeps_meaning():
    assert [pair for pair in SAME if not score("normalized_match", *pair)] == []
    assert [pair for pair in DIFFERENT if score("normalized_match", *pair) or score("token_f1", *pair) == 1] == []


def test_a_minus_between_letters_is_not_closed_up():
    assert not score("normalized_match", "x-y", "xy")


def test_token_f1_counts_characters_in_unspaced_scripts():
    assert score("token_f1", "北京大学", "北京。") == pytest.approx(2 / 3)


def squad_tokens(text):
    """The steps of SQuAD's evaluation script, in its order."""
    text = "".join(character for character in text.lower() if character not in set(string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


TEXTS = st.lists(st.sampled_from([*"aA.-’é北 \n", "the", "An ", " cat ", "2.5"]), max_size=8).map("".join)


@given(st.lists(TEXTS, min_size=1, max_size=3), TEXTS)
def test_squad_rules_give_the_published_metric(references, answer):
    def f1(wanted, found):
        if not wanted or not found:
            return float(wanted == found)
        shared = sum((Counter(wanted) & Counter(found)).values())
        precision, recall = shared / len(found), shared / len(wanted)
        return shared and 2 * precision * recall / (precision + recall)

    wanted, found = list(map(squad_tokens, references)), squad_tokens(answer)
    assert score("normalized_match", references, answer, rules="squad") == (found in wanted)
    assert score("token_f1", references, answer, rules="squad") == pytest.approx(max(f1(w, found) for w in wanted))


@pytest.mark.parametrize(
    ("tokenizer", "reference", "answer"),
    [
        ("13a", "The café isn't open, sadly (since 3.5 days).", "The café isn't closed, sadly (since 3.5 days)."),
        ("zh", "订单已于2024年发货，GPT-4说请耐心等待。", "订单将于2024年发货，GPT-4说请等待。"),
        ("char", "私は毎日コーヒーを飲みます。", "私は毎朝コーヒーを飲みました。"),
        ("char", "วันนี้อากาศดีมาก", "วันนี้อากาศร้อนมาก"),
    ],
)
def test_bleu_splits_a_script_as_its_own_tokenizer_does(tokenizer, reference, answer):
    published = sentence_bleu(answer, [reference], tokenize=tokenizer).score / 100
    assert 0.3 < published < 1
    assert score("bleu", reference, answer) == pytest.approx(published)
    for named in ("13a", "intl", "zh", "char", "none"):
        published = sentence_bleu(answer, [reference], tokenize=named).score / 100
        assert score("bleu", reference, answer, tokenizer=named) == pytest.approx(published)


@pytest.mark.parametrize("name", ["bleu", "rouge"])
def test_overlap_overlooks_unicode_forms(name):
    assert score(name, "un café très noir", "un cafe\u0301 tre\u0300s noir") == pytest.approx(1)


def test_includes_finds_whole_phrases_only():
    inside = [
        ("Oslo", "Oslo's port"),
        ("Italie", "l'Italie"),
        ("1,250", "$1250."),
        ("서울", "서울입니다"),
        ("C++", "In C++."),
    ]
    outside = [("12", "12.5"), ("8", "It is -8"), ("C", "In C++"), ("cat", "cats"), ("can", "I can't"), ("1", "1,250")]
    assert [pair for pair in inside + outside if score("includes", *pair)] == inside


CHOSEN = {
    "B": [
        *(
            "b",
            "(b)",
            "B. Lima",
            "B) A city in Peru",
            r"\boxed{\text{B}}",
            "The correct answer is: **B**",
            "答案是Ｂ。",
        ),
        *("Answer: A\nWait. Final answer: B", "I would go with B.", "B is correct.", '{"answer": "B"}', "Option B"),
        *(
            "The answer is B, and C is wrong.",
            "A. no\nB. yes\nAnswer:\nB",
            "The answer is option (b).",
            "B\n\nLima is it.",
        ),
    ],
    "D": [
        *("D is the correct answer. A is wrong.", "คำตอบคือ D", "Die richtige Antwort ist D.", "### Answer\nD"),
        *("La respuesta correcta es D.", "A) wrong\nD) right\n\nD", "The answer is probably D"),
        "The answer is D. If it were Chile, the answer would be C.",
    ],
    "A": ["The answer is A because it fits.", "A", "A) Lima", "The answer is A. A city is needed."],
    None: [
        *(r"\boxed{A} or \boxed{B}", "Die Antwort ist B oder C.", "A\n\nB\n\nC", "B is correct. C is also correct."),
        *("The answer is a city.", "Answer: A good question", "The answer is B or C.", "Answer: B, C", "It is not B."),
        *(
            "A) Lima\nB) Quito",
            "I cannot tell.",
            "The answer is not B.",
            "Vitamin C helps.",
            "Answer: Bogota",
            "A or B",
        ),
        *("(B) is wrong.", "The answer is B (Lima) or C (Quito).", "Answer: A and C", "E.g. Lima", "The answer is C++"),
    ],
}


def test_choice_reads_the_one_letter_that_is_chosen():
    for letter, answers in CHOSEN.items():
        for answer in answers:
            assert [each for each in "ABCDEI" if score("choice", each, answer)] == [letter] * bool(letter), answer
    for reference in ("2", "Lima", "AB", ""):
        with pytest.raises(RowError, match="not one option's letter"):
            score("choice", reference, "B")


def test_a_list_of_texts_is_alternatives_and_any_other_list_is_one_value():
    assert score("levenshtein_distance", ["Bergen", "OSLO"], "oslo!", case_sensitive=False) == 1
    assert score("exact_match", ["Bergen", "OSLO"], "oslo", case_sensitive=False)
    assert score("exact_match", ["a", "b"], '["a","b"]')
    assert not score("exact_match", [1, 2], "1")
    assert score("exact_match", [1, None], [1, None]) and score("exact_match", [], [])


REASONED = [
    *("<think>{no}</think>{yes}", "<THINKING>\n{no}\n</THINKING>\n\n{yes}", "<reasoning>{no}</reasoning> {yes}"),
    *("{no}\n</think>\n{yes}", "<think>{no}</think><think>{no}</think>{yes}", "{yes}\n<reasoning>{no}</reasoning>"),
]


@pytest.mark.parametrize("name", ANSWERING)
def test_only_the_answer_is_scored(name):
    yes, no = ("B", "C") if name == "choice" else ("12", "7")
    for output in REASONED:
        assert score(name, yes, output.format(yes=yes, no=no)) == pytest.approx(1), output
        assert score(name, no, output.format(yes=yes, no=no)) == 0, output
    assert score(name, yes, f"<think>{yes}") == 0
    assert score(name, yes, f"[{no}], no: [{yes}], not {no}", extract=r"\[(.*?)\]") == pytest.approx(1)
    assert score(name, yes, yes, extract=r"\[(.*?)\]") == 0


def test_length_and_json_valid_take_the_answer_too():
    assert find("length").bind({}, ["text"])("<think>long</think>\nabc") == 3
    assert find("length").bind({"extract": "b+"}, ["text"])("abbc") == 2
    valid = find("json_valid").bind({"allow_fence": True}, ["text"])
    assert valid("<think>{</think>\n```JSON\n[1]\n```") is valid('{"tag": "</think>"}') is True
    assert find("json_valid").bind({"extract": r"\{.*\}"}, ["text"])('Here: {"a": 1}.') is True


def test_a_judges_reply_is_unwrapped_in_the_same_way():
    def label(text):
        return replies.verdict(text, ["good", "bad"]).label

    good, bad = '{"explanation": "It has a stray </think>.", "label": "good"}', '{"label": "bad"}'
    for output in REASONED[:-1]:
        for yes in (good, f"```JSON\n{good}\n```", f"~~~json\n{good}\n~~~", f"```{good}```", "good"):
            assert label(output.format(yes=yes, no=bad)) == label(yes) == "good"
    with pytest.raises(RowError):
        label(f"<think>{bad}")


def test_a_sign_before_the_box_and_a_spaced_group_are_part_of_the_number():
    assert [score("numeric_match", wanted, r"So $-\boxed{5}$.") for wanted in ("-5", "5")] == [1, 0]
    assert [score("includes", wanted, "About 12 000 people") for wanted in ("12,000", "12")] == [1, 0]


@pytest.mark.parametrize("mark", [" ", "\u00a0", "\u2009", "\u202f", "'", "’", "_", "\\,", "{,}"])
def test_digit_groups_are_one_number(mark):
    includes = find("includes").bind({}, ["expected", "actual"])
    found = [includes([each], f"It costs 12{mark}500 euros.") for each in ("12", "500", "12500", "12,500", "12 500")]
    assert found == [False, False, True, True, True]


def test_numbers_that_only_stand_side_by_side_stay_apart():
    includes = find("includes").bind({}, ["expected", "actual"])
    for text in ("In 2012 500 came.", "Take B12 500 mg.", "At 3:30 500 came.", "12, 500", "Call 212 500 1234."):
        assert includes(["500"], text), text


def test_feet_and_inches_count_but_quotation_marks_do_not():
    match = find("normalized_match").bind({}, ["expected", "actual"])
    unequal = [("5'", '5"'), ("5′", "5″"), ("5’", "5''"), ("5' 3\"", "5\" 3'"), ('"5\' tall"', '5" tall'), ("5", '5"')]
    unequal += [("40°26'N", '40°26"N'), ("In the '90s, 6'", "In the '90s, 6")]
    equal = [
        ("5'", "5′"),
        ('5"', "5″"),
        ('5"', "5''"),
        ("5'11\"", "5′ 11″"),
        ('5"', '"5""'),
        ("5", '"5"'),
        ("5", "‘5’"),
    ]
    equal += [("Apollo 13", "“Apollo 13”"), ("1990s 5", "'1990s' '5'"), ("1990's", "1990 s"), ("it's 5", "'It's 5'")]
    assert [pair for pair in unequal + equal if match([pair[0]], pair[1])] == equal
