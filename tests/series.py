"""An evaluator that gives two scores from one call, and rows whose figures can be counted by hand."""

SOURCE = """
def evaluate(output: str, expected: str):
    print("saw", output)
    if output == "boom":
        raise ValueError("no answer")
    return {"exact": output == expected, "length": len(output)}
"""
NOTED = """
def evaluate(output: str):
    return {"score": 1, "words": output.split(), "note": "=" + output}
"""
# exact: 1, 0, 0 and an error. length: 5, 4, 9 and an error.
ROWS = [
    {"id": "a", "input": "France", "output": "Paris", "expected": "Paris"},
    {"id": "b", "input": "Italy", "output": "rome", "expected": "Rome"},
    {"id": "c", "input": "Norway", "output": "Oslo, yes", "expected": "Oslo"},
    {"id": "d", "input": "Peru", "output": "boom", "expected": "Lima"},
]
# exact: 1 in all four. length: 5, 4, 4, 4.
BETTER = [row | {"output": row["expected"]} for row in ROWS]
