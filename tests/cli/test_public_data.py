"""Counts on public data that were worked out apart from Marksheet."""

from pathlib import Path

from support import cli_json, read_jsonl, shared, write_jsonl

GSM8K = {"6b_finetuning": 286, "6b_verification": 515, "175b_finetuning": 458, "175b_verification": 742}
IFEVAL = {
    "punctuation:no_comma": (44, 66),
    "keywords:existence": (38, 39),
    "keywords:forbidden_words": (42, 49),
    "startend:end_checker": (22, 26),
    "detectable_format:json_format": (17, 17),
    "detectable_format:title": (37, 37),
    "length_constraints:number_words": (37, 52),
}

FINAL_ANSWER = """
import re

def final(text):
    return [answer.replace(",", "") for answer in re.findall("A: *(.*)", text)[-1:]]

def evaluate(actual, expected):
    return final(actual) == final(expected)
"""

INSTRUCTIONS = r"""
import json
import re

def parses(text):
    try:
        json.loads(re.sub(r"^```(json)?|```$", "", text.strip(), flags=re.I))
    except ValueError:
        return False
    return True

RULES = {
    "no_comma": lambda text: "," not in text,
    "existence": lambda text, keywords: all(word.lower() in text.lower() for word in keywords),
    "forbidden_words": lambda text, forbidden_words: not any(
        re.search(rf"\b{word}\b", text, re.I) for word in forbidden_words
    ),
    "end_checker": lambda text, end_phrase: text.strip().strip('"').lower().endswith(end_phrase.strip().lower()),
    "json_format": parses,
    "title": lambda text: bool(re.search(r"<<[^\n]+>>", text)),
    "number_words": lambda text, relation, num_words: (
        (len(re.findall(r"\w+", text)) >= num_words) == (relation == "at least")
    ),
}

def evaluate(response, instruction, kwargs, only):
    return RULES[only.split(":")[1]](response, **kwargs) if instruction == only else None
"""


def passed_of_scored(file, expressions):
    run = cli_json("run", file, *[word for expression in expressions for word in ("-e", expression)])
    return [(round(one["mean"] * one["scored"]), one["scored"]) for one in run["evaluators"]]


def test_gsm8k_counts_by_code_and_by_numeric_match():
    Path("final.py").write_text(FINAL_ANSWER)
    expressions = [
        f"{use} actual=@$['{model}'].solution expected=@ground_truth"
        for use in ("final.py", "numeric_match")
        for model in GSM8K
    ]
    counts = passed_of_scored(shared("data/gsm8k/example_model_solutions.jsonl"), expressions)
    assert counts == [(correct, 1319) for correct in GSM8K.values()] * 2


def test_ifeval_counts_by_code():
    Path("instructions.py").write_text(INSTRUCTIONS)
    replies = read_jsonl(shared("data/ifeval/input_response_data_gpt4_20231107_145030.jsonl"))
    responses = {reply["prompt"]: reply["response"] for reply in replies}
    rows = [
        {"response": responses[row["prompt"]], "instruction": instruction, "kwargs": kwargs}
        for row in read_jsonl(shared("data/ifeval/input_data.jsonl"))
        for instruction, kwargs in zip(row["instruction_id_list"], row["kwargs"])
    ]
    expressions = [f"instructions.py only={instruction}" for instruction in IFEVAL]
    assert passed_of_scored(write_jsonl("ifeval.jsonl", rows), expressions) == list(IFEVAL.values())
