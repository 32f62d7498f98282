import itertools
import os
import subprocess
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from support import ROOT

from marksheet.evaluators.builtin import builtin, bundled, find
from marksheet.model.errors import InvalidInput

PAGE = ROOT / "docs" / "builtins.md"


def python(source):
    environment = {**os.environ, "PYTHONPATH": str(Path.cwd())}
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done


def test_the_reference_page_is_current():
    generated = subprocess.check_output([sys.executable, Path(__file__).with_name("builtins_page.py"), "--print"])
    assert generated.decode() == PAGE.read_text("utf-8"), "Run: python tests/evaluators/builtins_page.py"


@pytest.mark.parametrize("definition", bundled().values(), ids=bundled())
def test_every_builtin_is_described_and_has_a_valid_schema(definition):
    assert definition.description and all(input_.description for input_ in definition.inputs)
    jsonschema_rs.meta.validate(definition.input_schema)


def test_any_inputs_may_vary_in_any_order():
    values = {"text": "Red and green", "words": "red,green", "case_sensitive": False, "require_all": True}
    for count in range(5):
        for varying in itertools.permutations(values, count):
            constants = {name: value for name, value in values.items() if name not in varying}
            assert find("contains").bind(constants, varying)(*map(values.get, varying)) is True


def test_a_missing_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "sacrebleu", None)
    with pytest.raises(InvalidInput, match=r"marksheet\[text\]"):
        find("bleu").check_available()


def test_a_parameter_of_an_unknown_type_is_refused():
    def odd(when: bytes): ...

    with pytest.raises(TypeError, match="'when'"):
        builtin()(odd)


def test_the_documented_plugin_loads_beside_broken_ones():
    Path("my_checks.py").write_text(PAGE.read_text("utf-8").split("```python\n")[1].split("```")[0])
    Path("broken.py").write_text("raise SystemExit('no licence')")
    Path("usurper.py").write_text(
        "from marksheet.evaluators.builtin import builtin\n@builtin()\ndef regex(a: str): ..."
    )
    Path("checks-1.dist-info").mkdir()
    Path("checks-1.dist-info/METADATA").write_text("Name: checks\nVersion: 1\n")
    Path("checks-1.dist-info/entry_points.txt").write_text(
        "[marksheet.builtins]\na = broken\nb = usurper:regex\nc = os:getcwd\nd = my_checks\n"
    )
    done = python(
        "from marksheet.evaluators.builtin import bundled, find, registry\n"
        "assert registry()['regex'] is bundled()['regex']\n"
        "print(find('ends_with').bind({'suffix': '.'}, ['text'])('Done.'), find('nope'))"
    )
    assert done.stdout == "True None\n"
    assert done.stderr.count("Skipped the plugin") == 3


def test_a_plain_run_imports_no_heavy_library():
    done = python(
        """
import sys
import numpy as np, pyarrow as pa
from marksheet.datasets import arrays
from marksheet.datasets.rows import Rows
from marksheet.evaluators import builtin, mapping
from marksheet.model.links import InputMapping
from marksheet.model.output_configs import PASS_FAIL
from marksheet.model.totals import Totals
from marksheet.stats import totals

inputs = builtin.registry()["regex"].inputs
saved = mapping.typed(InputMapping({"pattern": "a"}, {"text": "$.o.user-id[-1]"}), inputs, ["o"])
mapping.resolve(Rows.of_objects([{"o": {"user-id": [1]}}]), saved, inputs, ["o"])
columns = {"position": arrays.from_numpy(np.arange(2)), "score": arrays.scalars([0.5, None], np.float64, True)}
texts = {"id": ["a", "b"], "label": ["x", None], "error": [None, "bad"]}
table = pa.table(columns | {name: arrays.texts(values) for name, values in texts.items()})
running = Totals()
totals.add(running, table)
totals.add(running, table)
totals.summarize(running, PASS_FAIL)
print(*sys.modules)
"""
    )
    heavy = {"pandas", "scipy", "pyarrow.compute", "rapidfuzz", "jsonschema_rs", "jsonpath_rfc9535", "rouge_score"}
    assert not heavy & set(done.stdout.split())
