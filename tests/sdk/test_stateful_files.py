"""A row function in a file that keeps state scores as a loop over the rows does."""

import asyncio
import inspect
import runpy
from pathlib import Path

import pytest

import marksheet
from marksheet.capture.files import from_file
from marksheet.capture.state import kept_by

TEXTS = [f"text {number % 7}" for number in range(60)]
ROWS = [{"output": text} for text in TEXTS]
ENTRY = "\ndef evaluate(output):\n    "

STATEFUL = {
    "set": f"seen = set(){ENTRY}found = output in seen; seen.add(output); return found",
    "global": f"n = 0{ENTRY}global n; n += 1; return n",
    "previous": f"last = None{ENTRY}global last; same = last == output; last = output; return same",
    "first": f"first = None{ENTRY}global first\n    if first is None: first = str(output)\n    return first == output",
    "default": "def evaluate(output, seen=[]):\n    seen.append(output); return len(seen)",
    "attribute": f"{ENTRY}evaluate.n += 1; return evaluate.n\nevaluate.n = 0",
    "alias": f"seen = []{ENTRY}known = seen; known.append(output); return len(known)",
    "helper": f"seen = []\ndef note(into, text):\n    into.append(text){ENTRY}note(seen, output); return len(seen)",
    "seeded": f"import random\nrandom.seed(1){ENTRY}return random.random()",
    "generator": f"import numpy\nrng = numpy.random.default_rng(1){ENTRY}return rng.random()",
    "iterator": f"import itertools\nn = itertools.count(){ENTRY}return next(n)",
    "object": "class Tally:\n    n = 0\n    def up(self):\n        self.n += 1; return self.n\n"
    f"tally = Tally(){ENTRY}return tally.up()",
    "class": f"class Tally:\n    seen = []{ENTRY}Tally.seen.append(output); return len(Tally.seen)",
    "closure": "def make():\n    n = 0\n    def up():\n        nonlocal n; n += 1; return n\n    return up\n"
    f"up = make(){ENTRY}return up()",
    "decorator": "def counted(f):\n    calls = []\n    def call(output):\n"
    f"        calls.append(1); return len(calls)\n    return call\n@counted{ENTRY}return 0",
    "registry": "seen, STEPS = [], []\ndef step(f):\n    STEPS.append(f)\n@step\ndef note(text):\n    seen.append(text)"
    f"{ENTRY}STEPS[0](output); return len(seen)",
    "table": "seen = []\ndef note(text):\n    seen.append(text)\n"
    f"STEPS = [note]{ENTRY}STEPS[0](output); return len(seen)",
    "async": "import asyncio\nn = 0\nasync def evaluate(output):\n"
    "    global n; await asyncio.sleep(0.001 * (output[-1] == '0')); n += 1; return n",
}
STATELESS = {
    "tables": "STOP, W = {'a'}, {'b': 2}\ndef words(t):\n    return [w for w in t.split() if w not in STOP]"
    f"{ENTRY}found = words(output); found.sort(); return sum(W.get(w, 0) for w in found)",
    "config": "import json\nC = json.loads('{}')\ndef fill(result):\n    result['score'] = 1; return result"
    f"{ENTRY}return fill({{'long': len(output) > C['limit']}})",
    "lazy": f"import re\n_model = None{ENTRY}global _model\n    if _model is None:\n        _model = re.compile('a')\n"
    "    return bool(_model.match(output))",
    "filled_at_import": f"T = {{}}\ndef setup():\n    T['a'] = 1\nsetup(){ENTRY}return T.get(output, 0)",
    "object_of_the_call": "class Tally:\n    def __init__(self):\n        self.n = 0\n    def up(self):\n"
    f"        self.n += 1; return self.n{ENTRY}return Tally().up()",
    "cache": f"import functools\n@functools.cache\ndef size(t):\n    return len(t){ENTRY}return size(output)",
}


def written(name, source):
    Path(f"{name}.py").write_text(source)
    return f"{name}.py"


def looped(file):
    function = runpy.run_path(file)["evaluate"]
    return [asyncio.run(each) if inspect.iscoroutine(each) else each for each in map(function, TEXTS)]


def test_state_is_kept_in_one_process(store):
    files = [written(f"by_{name}", source) for name, source in STATEFUL.items()]
    run = marksheet.run(ROWS, files)
    assert run.summary()["scope"].tolist() == ["whole"] * len(files)
    assert run.to_pandas()["score"].tolist() == [score for file in files for score in looped(file)]


@pytest.mark.parametrize("name", STATELESS)
def test_a_function_without_state_keeps_its_batches(name):
    assert kept_by(from_file(Path(written("check", STATELESS[name])))) is None


@pytest.mark.parametrize("use", ["import memo{}memo.SEEN.add(output)", "from memo import note as f{}f(output)"])
def test_state_in_a_module_is_found(use):
    written("memo", "SEEN = set()\ndef note(text):\n    SEEN.add(text)")
    assert kept_by(from_file(Path(written("check", use.format(ENTRY)))))


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_scope_declares_what_the_source_does_not_show(store):
    hidden = written("hidden", f"import time\nn = 0{ENTRY}time.sleep(0.012); exec('n += 1', globals()); return n")
    cached = written("cached", f"sizes = {{}}{ENTRY}return sizes.setdefault(output, len(output))")
    run = marksheet.run(ROWS, [f"{hidden} scope=whole", f"{cached} scope=rows"])
    assert run.to_pandas()["score"].tolist() == [*range(1, 61), *[6] * 60]
    assert run.summary()["scope"].isna().tolist() == [False, True]


@pytest.mark.parametrize("store", ["sqlite", "server"], indirect=True)
def test_a_row_that_crashes_or_raises_leaves_the_state_of_the_others(store):
    source = f"import os\nn = 0{ENTRY}global n\n    if output == 'crash': os._exit(1)\n"
    source += "    n += 1 / bool(output); return n"
    rows = [{"output": text} for text in ["a", "b", "crash", "c", "", "d"]]
    results = marksheet.run(rows, written("counted", source)).to_pandas()
    assert results["score"].fillna(0).tolist() == [1, 2, 0, 3, 0, 4]
    assert results["error"].notna().tolist() == [False, False, True, False, True, False]
