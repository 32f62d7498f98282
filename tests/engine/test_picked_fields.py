"""Only the fields that a frame function can reach are loaded, and it cannot tell."""

import pytest
from frame_functions import source
from scoring import code, score

from marksheet.evaluators.code.picking import picked_fields
from marksheet.model.evaluators import Code

ROWS = [{"key": n, "text": "x" * n, "essay": "y" * (100 + n), "amount": 10 * n} for n in range(1, 4)]
FIELDS = list(ROWS[0])
HIDDEN = "'amo' + 'unt'"
PICKING = {
    "df['text'].str.len()": {"text"},
    "df[['key', 'amount']].sum(axis=1) / len(df)": {"key", "amount"},
    "pd.DataFrame({'score': 1, 'essay': 'mine'}, index=df.index)": {"essay"},
    "def evaluate(df):\n    df['score'] = df['key']\n    return df": {"key"},
    r"df['\x61mount']": {"amount"},
}
REACHING = [
    f"df[{HIDDEN}]",
    "df.iloc[:, -1]",
    "df['key'] * 10 * df.shape[1] / 4",
    "def evaluate(df):\n    len = lambda d: d.shape[1]\n    return df['key'] * 10 * len(df) / 4",
    f"eval('df')[{HIDDEN}]",
    f"locals()['d' + 'f'][{HIDDEN}]",
    f"def evaluate(df):\n    other = df\n    return other[{HIDDEN}]",
    f"def evaluate(df):\n    def same():\n        return df\n    return same()[{HIDDEN}]",
    f"def wrap(f):\n    return lambda d: d[{HIDDEN}]\n@wrap\ndef evaluate(df):\n    return df['key']",
    f"def evaluate(df):\n    return df['key']\nif True:\n    def evaluate(df):\n        return df[{HIDDEN}]",
]


@pytest.mark.parametrize(("text", "fields"), PICKING.items())
def test_a_function_that_picks_columns_needs_only_those_that_it_names(text, fields):
    assert picked_fields(Code(source(text)), FIELDS) == fields


def test_a_function_that_reaches_a_field_without_naming_it_gets_it(local):
    run, results = score(local, ROWS, *(code(source(text), f"f{n}") for n, text in enumerate(REACHING)))
    for step, text in zip(run.executions, REACHING, strict=True):
        assert [each["score"] for each in results if each["evaluator"] == step.name] == [10, 20, 30], text


def test_mapped_inputs_and_several_blocks_reach_a_whole_frame(local, monkeypatch):
    monkeypatch.setattr("marksheet.model.limits.BLOCK_BYTES", 200)
    spec = code(source("df['long'].str.len() - df['long'].str.len().min()"), paths={"long": "essay"})
    _, results = score(local, ROWS, spec)
    assert len(list(local.datasets.blocks("data"))) == 3
    assert [each["score"] for each in results] == [0, 1, 2]
