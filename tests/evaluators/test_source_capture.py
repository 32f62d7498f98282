import ast
import functools
import os
import re
import subprocess
import sys
import textwrap
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scoring import column, score
from support import missing

from marksheet.capture.files import from_file
from marksheet.capture.functions import from_function
from marksheet.evaluators.code.signature import signature
from marksheet.model.errors import InvalidInput
from marksheet.model.evaluators import Code
from marksheet.model.links import LinkSpec

TEXTS = ["Paris is big", "no", "a b c d 42"]
SAVE = """
import msgspec, pathlib
from marksheet.capture.functions import from_function
pathlib.Path("code.json").write_bytes(msgspec.json.encode(from_function(evaluate)))
"""
EXPECT = f"""
import asyncio, inspect, json
answers = [evaluate(output=text) for text in {TEXTS!r}]
answers = [asyncio.run(answer) if inspect.iscoroutine(answer) else answer for answer in answers]
pathlib.Path("expected.json").write_text(json.dumps(answers))
"""


def scores(service, code):
    _, results = score(service, [{"output": text} for text in TEXTS], LinkSpec("check", code))
    assert column(results, "error") == [None] * len(TEXTS)
    return column(results, "score")


def saved():
    return msgspec.json.decode(Path("code.json").read_bytes(), type=Code)


def run_script(source, files=None):
    """Run a script that captures `evaluate` and then calls it, and delete all its files."""
    files = {**(files or {}), "script.py": textwrap.dedent(source) + SAVE + EXPECT}
    for name, text in files.items():
        Path("project", name).parent.mkdir(parents=True, exist_ok=True)
        Path("project", name).write_text(textwrap.dedent(text), encoding="utf-8")
    done = subprocess.run([sys.executable, "-B", "project/script.py"], capture_output=True, text=True)
    for name in files:
        Path("project", name).unlink()
    return done.stderr


def check_script(service, source, files=None):
    assert run_script(source, files) == ""
    assert scores(service, saved()) == msgspec.json.decode(Path("expected.json").read_bytes())
    return saved()


def test_the_source_holds_what_the_function_uses_and_nothing_else(local):
    source = """
        import json, re
        from math import sqrt as root, floor
        LIMIT = 1
        UNUSED = 2
        WORD = re.compile(r"[a-z]+", re.I)
        def count(text):
            return len(WORD.findall(text))  # Digits are not words.
        def evaluate(output):
            return root(count(output)) + LIMIT
        LIMIT = 5
        if __name__ == "__main__":
            print("ran")
    """
    assert check_script(local, source) == Code(
        "import re\nfrom math import sqrt as root\n\nWORD = re.compile('[a-z]+', re.IGNORECASE)\n\n\n"
        "def count(text):\n    return len(WORD.findall(text))  # Digits are not words.\n\n\nLIMIT = 5\n\n\n"
        "def evaluate(output):\n    return root(count(output)) + LIMIT\n"
    )


SCRIPTS = {
    "a function that replaces itself": """
        def load():
            global load
            load = lambda: 3
            return 3
        def evaluate(output):
            return load()
    """,
    "names that a class used and that were defined again": """
        from collections import Counter
        class Counter(Counter):
            pass
        def size(text):
            return len(text)
        class Base:
            def bonus(self):
                return 1
        class Judge(Base):
            size = size
            def run(self, text):
                return Judge.size(text) + super().bonus()
            __call__ = run
        class Base:
            def bonus(self):
                return 100
        def size(text):
            return 1000
        def evaluate(output):
            return Judge()(output) + size(output) + len(Counter(output))
    """,
    "decorators": """
        import functools
        def times(factor):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(*args, **kwargs):
                    return factor * function(*args, **kwargs)
                return wrapper
            return decorate
        def bare(function):
            return lambda *args, **kwargs: 1 + function(*args, **kwargs)
        @functools.lru_cache(maxsize=None)
        def fib(n):
            return n if n < 2 else fib(n - 1) + fib(n - 2)
        def size(text):
            return len(text)
        tripled, cached = times(3)(size), functools.cache(size)
        @functools.singledispatch
        def kind(value):
            return 0
        @kind.register
        def _(value: str):
            return 7
        @bare
        @times(2)
        def evaluate(output):
            return fib(len(output)) + tripled(output) + cached(output) + kind(output)
    """,
    "wrapped by a call": """
        import functools
        def twice(function):
            @functools.wraps(function)
            def wrapper(**inputs):
                return 2 * function(**inputs)
            return wrapper
        def evaluate(output):
            return len(output)
        evaluate = twice(evaluate)
    """,
    "registries and cycles": """
        CHECKS = {}
        def register(function):
            CHECKS[function.__name__] = function
            function.weight = len(CHECKS)
            return function
        @register
        def even(n):
            return n == 0 or CHECKS["odd"](n - 1)
        @register
        def odd(n):
            return n != 0 and even(n - 1)
        async def evaluate(output):
            return even(len(output)) + odd.weight
    """,
    "defaults and class attributes": """
        import pathlib
        LIMIT, NOTHING = 3, 0
        UNSET = object()
        WORDS = (pathlib.Path(__file__).parent / "words.txt").read_text().split()
        class Settings:
            bonus = 1
            LIMIT = LIMIT
            def scaled(self, n, by=LIMIT):
                return n * by + self.bonus + self.extra + self.LIMIT
        def evaluate(output, limit=LIMIT, *, words=WORDS, other=UNSET):
            return Settings().scaled(limit) + LIMIT + (output in words) + (other is UNSET)
        LIMIT = 100
        Settings.bonus, Settings.extra = 20, 4000
    """,
    "annotations": """
        from __future__ import annotations
        import dataclasses
        from typing import TYPE_CHECKING, ClassVar
        if TYPE_CHECKING:
            from not_installed import Text
        @dataclasses.dataclass
        class Node:
            base: ClassVar[int] = 2
            size: int
            parent: Node | None = None
        def evaluate(output: Text) -> float:
            return Node(len(output)).size + Node.base
    """,
    "imports and lambdas": """
        import xml.dom.minidom, os.path, collections, functools, operator
        import urllib.parse as urls
        from os import path
        from string import *
        Pair = collections.namedtuple("Pair", "left right")
        PAIR = Pair(1, 2)
        one, two = lambda t: len(t), lambda t: 2 * len(t)
        STEPS = [lambda t, k=k: k + len(t) for k in range(2)]
        add = functools.partial(operator.add, 10)
        def evaluate(output):
            tag = xml.dom.minidom.parseString("<abc/>").documentElement.tagName
            text = urls.quote(output) + os.path.join(tag, path.basename(digits))
            return add(one(text) + two(tag) + PAIR.right + sum(step(output) for step in STEPS))
    """,
    "the members that are read of objects and tables": """
        import argparse, functools, logging
        class Model:
            def __init__(self, name):
                self.size = len(name)
        MODEL, ARGS = Model("large"), argparse.Namespace(unit=2, file=open(__file__).close())
        MODEL.size += 1
        TABLE = {"a": {"b": 3}, "model": MODEL}
        log = logging.getLogger("checks")
        @functools.cache
        def lazy():
            return Model("x")
        def evaluate(output):
            log.debug(output)
            TABLE_a_b = len(f"{TABLE['a']['b']} {TABLE.get('c')}")
            return MODEL.size * ARGS.unit + TABLE["a"].get("b", 0) * TABLE["model"].size + lazy().size + TABLE_a_b
    """,
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_deleted_script_scores_as_it_did(local, name):
    assert check_script(local, SCRIPTS[name], {"words.txt": "no yes"}).function == "evaluate"


def test_the_users_own_modules_are_stored_and_libraries_are_not(local):
    files = {
        "rules/__init__.py": "",
        "rules/sizes.py": "import numpy\nUNIT = 3\ndef size(text):\n    return UNIT * len(text)",
        "rules/late.py": "BONUS = 7",
        "rules/unused.py": "",
        "rules/checks.py": """
            import marksheet
            from . import unused
            from .sizes import size
            def evaluate(output):
                from .late import BONUS
                return size(output) + BONUS + len(marksheet.__name__)
        """,
    }
    code = check_script(local, "from rules.checks import evaluate", files)
    assert list(code.modules) == ["rules", "rules.late"]


CONFIG = "UNIT = 1\nLIMITS = {'words': 1}\ndef size(text):\n    return UNIT * LIMITS['words'] * len(text)"


@pytest.mark.parametrize("used", ["config.size(output)", "size(output)", "config.UNIT * config.LIMITS['words']"])
def test_what_was_changed_in_the_users_own_module_is_kept(local, used):
    start = "import config\nfrom config import size\nsetattr(config, 'UNIT', 9)\nconfig.LIMITS.update(words=5)\n"
    check_script(local, f"{start}def evaluate(output):\n    return {used}", {"config.py": CONFIG})


@pytest.mark.parametrize("body", ["return getattr(config, 'UNIT')", "import config; return config.UNIT"])
def test_a_whole_module_is_stored_only_if_it_is_as_it_was_imported(local, body):
    source = f"import config\ndef evaluate(output):\n    {body}\n"
    check_script(local, source, {"config.py": CONFIG})
    assert "`config.LIMITS` may not be what" in run_script(f"{source}config.LIMITS.clear()", {"config.py": CONFIG})


@pytest.mark.parametrize(
    ("added", "found"),
    [
        ("sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', 'shared'))", True),
        ("sys.path.append('shared')", True),
        ("HERE = Path(__file__).parent\nsys.path += [f'{HERE.parent}/shared']", True),
        ("sys.path[:0] = [os.path.abspath('shared')]", True),
        ("sys.path.insert(0, find_root())", False),
    ],
)
def test_a_folder_added_to_the_path_is_searched_or_refused(added, found):
    for name, text in {"shared/aid.py": "UNIT = 2", "checks/check.py": f"{added}\nimport aid"}.items():
        Path(name).parent.mkdir()
        Path(name).write_text(text)
    if found:
        assert from_file(Path("checks/check.py")).modules["aid"].source == "UNIT = 2"
    else:
        with pytest.raises(InvalidInput, match=r"line 1: .*sys.path.*PYTHONPATH"):
            from_file(Path("checks/check.py"))


def test_only_the_entries_that_are_read_of_a_loaded_file_are_stored(local):
    source = """
        import json, pathlib
        LINES = pathlib.Path("project/lines.txt").read_text().split()
        CONFIG = json.loads(pathlib.Path("project/config.json").read_text())
        def evaluate(output):
            return len(LINES[0]) + CONFIG["limits"][1] + CONFIG.get("bonus", 5)
    """
    files = {"lines.txt": "plain made-up", "config.json": '{"limits": [1, 2], "db": "made-up"}'}
    assert "made-up" not in check_script(local, source, files).source


def test_a_function_that_uses_its_file_keeps_the_name(local):
    code = check_script(local, "def evaluate(output):\n    return len(__file__)")
    assert code.filename.endswith("script.py")


def test_a_closure_keeps_its_variables_imports_and_strings(local):
    import statistics as stats
    from functools import cache

    class Level(Enum):
        LOW = 1
        HIGH = 2

    class Range(NamedTuple):
        low: int
        high: int

    @dataclass(frozen=True)
    class Rule:
        level: Level
        ranges: list[Range] = field(default_factory=list)

    def above(limit):
        def check(text):
            return len(text) > limit

        return check

    rule, short, long, calls = Rule(Level.HIGH, [Range(1, 9)]), above(1), above(10), 0

    @cache
    def grade(output: str, unit=rule.level.value):
        nonlocal calls
        calls += 1
        text = """a
            b"""
        return stats.mean(rule.ranges[0]) + unit * short(output) + long(output) + len(f"{text}")

    code = from_function(grade)
    assert (code.function, code) == ("grade", from_function(grade))
    assert scores(local, code) == [grade(text) for text in TEXTS]


def test_pd_and_np_need_no_import(local):
    def evaluate(df: "pd.DataFrame"):  # noqa: F821
        return pd.DataFrame({"score": np.sqrt(df["output"].str.len())})  # noqa: F821

    assert scores(local, from_function(evaluate)) == [len(text) ** 0.5 for text in TEXTS]


def test_environment_variables_stay_expressions(local, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "made-up-key-0123456789")
    monkeypatch.setenv("JUDGE_REGION", "far-north")
    source = """
        import os
        def setting(name):
            return os.environ[name]
        KEY = os.environ["JUDGE_KEY"]
        REGION = setting("JUDGE_REGION")
        def evaluate(output, region=os.getenv("JUDGE_REGION")):
            return len(KEY + REGION + region + output)
    """
    code = check_script(local, source)
    assert "made-up" not in code.source
    assert "far-north" not in code.source


def test_text_that_a_variable_has_by_chance_is_stored(local, monkeypatch):
    for name, value in {"STAGE": "production", "USER": "root", "DEBUG": "true"}.items():
        monkeypatch.setenv(name, value)
    source = """
        WORDS = "root true".split() + ["production"]
        def evaluate(output):
            return output in WORDS
    """
    assert "root" in check_script(local, source).source


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("", "it is not defined. Define or import it"),
        ("THING = open(__file__)", "TextIOWrapper.* Create it inside the function"),
        ("THING = Client()", "type Client.* Create it inside the function"),
        ("import json as THING\nTHING.decoder.LIMIT = 1", "`THING.decoder.LIMIT` was set after its import"),
        ("THING = {'Authorization': 'Bearer ' + os.environ['JUDGE_KEY']}", "environment variable"),
        ("THING = __import__('io').StringIO('password: ' + 'made-up').read()", "credential"),
        ("THING = {'password': 'made-up'}", "credential, in `password`"),
        ("THING = 'postgresql://me:made-up@db/x'", "credential"),
        ('import json\nTHING = json.loads(\'{"a": "made-up"}\')', "text from outside the source"),
        ("THING = __import__('io').StringIO('MADE-UP'.lower()).read()", "environment variable SHOP_WORD"),
        ("THING = ['other', 'pu-edam'[::-1]]", "environment variable SHOP_WORD"),
        ("def get_password(): return 'MADE-UP TOO'.lower()\nTHING = get_password()", "credential"),
        ("THING = []\nTHING.append(THING)", "contains itself"),
        ("THING = {}\nTHING['home'] = os.environ['PATH']", "environment variable"),
        ("THING = ['Bearer made-up-' + 'key-0123456789']", "credential"),
    ],
)
def test_a_name_that_cannot_be_captured_is_refused(setup, reason, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "made-up-key-0123456789")
    monkeypatch.setenv("SHOP_WORD", "made-up")
    start = "import os\nclass Client:\n    __init__ = fit = lambda *arguments: None\n"
    message = run_script(f"{start}{setup}\ndef evaluate(output):\n    return THING").splitlines()[-1]
    assert re.search(f"InvalidInput: `THING` cannot be stored .*{reason}", message)
    assert "made-up" not in message


@pytest.mark.parametrize("function", [lambda output: 1, functools.partial(len), len, threading.Event().set, Counter])
def test_only_a_def_is_an_evaluator(function):
    with pytest.raises(InvalidInput, match="Write a `def`"):
        from_function(function)


def test_a_function_without_source_is_refused():
    namespace = {}
    exec("def evaluate(output): return 1", namespace)
    with pytest.raises(InvalidInput, match=r"`evaluate` .* kept no source .* Define it with `def`"):
        from_function(namespace["evaluate"])


def test_a_file_that_was_edited_after_loading_is_refused():
    source = """
        import pathlib
        def evaluate(output):
            return 1 < len(output)
        file = pathlib.Path(__file__)
        file.write_text(file.read_text().replace("1 <", "1 >"))
    """
    assert "has changed since it was loaded" in run_script(source)


def test_a_notebook_gives_the_latest_of_its_cells(local, tmp_path, monkeypatch):
    try:
        from jupyter_client.manager import KernelManager
    except ImportError:
        missing("Jupyter is not installed")
    for name in ("IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "jupyter"))
    weights = "@dataclass\nclass Weights:\n    unit: int = {}"
    model = "class Model:\n    def __init__(self, k):\n        self.k = k * {}"
    cells = [
        "%config Completer.use_jedi = False\nfrom dataclasses import dataclass",
        *map(weights.format, [2, 5, 2]),
        *map(model.format, [1, 10]),
        "MODEL = Model(1)",
        "MODEL = Model(3)",
        "MODEL",
        "not python at all",
        "def evaluate(output):\n    return 0",
        "def evaluate(output):\n    return Weights().unit * len(output) + MODEL.k",
        SAVE,
    ]
    kernel = KernelManager(ip="127.0.0.1")
    kernel.start_kernel(env=dict(os.environ))
    client = kernel.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        replies = [client.execute_interactive(cell, timeout=120, stop_on_error=False) for cell in cells]
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
    assert replies[-1]["content"].get("evalue") is None
    assert scores(local, saved()) == [2 * len(text) + 30 for text in TEXTS]


KEYS = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.text(), st.binary(), st.fractions(), st.uuids()),
    *(st.dates(), st.times(), st.datetimes(timezones=st.none() | st.timezones()), st.timedeltas()),
)
DTYPES = st.sampled_from(["bool", "int8", "uint64", "float32", "float64", "complex128", "U3", "datetime64[s]"])
LEAVES = st.one_of(
    *(KEYS, st.floats(), st.complex_numbers(), st.decimals(), st.text("ab/.").map(Path)),
    st.builds(re.compile, st.text().map(re.escape), st.sampled_from([0, re.I | re.S, re.A])),
    DTYPES.map(np.dtype).flatmap(arrays.from_dtype),
    arrays.arrays(DTYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3)),
)


def containers(items):
    lists, dicts = st.lists(items, max_size=4), st.dictionaries(KEYS, items, max_size=4)
    ordered = dicts.map(OrderedDict) | dicts.map(functools.partial(defaultdict, list))
    return lists | lists.map(tuple) | lists.map(deque) | dicts | ordered | st.frozensets(KEYS, max_size=1)


@settings(max_examples=150)
@given(st.recursive(LEAVES, containers, max_leaves=8))
def test_a_value_is_written_as_a_literal_that_gives_it_back(value):
    def evaluate(output):
        return value

    namespace = {}
    exec(compile(ast.parse(from_function(evaluate).source), "stored", "exec"), namespace)
    assert repr(namespace["evaluate"]("")) == repr(value)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("# coding: hex", "not UTF-8"),
        (f"import {'a' * 300}, {'a.' * 3000}a", "no top-level"),
        (f"def evaluate(output: {'a | ' * 900}a): ...", "too large to read"),
        (f"def evaluate(output: 0x{'f' * 5000}): ...", "too large to read"),
    ],
    ids=["codec", "import", "deep", "long"],
)
def test_an_outlandish_file_is_refused_with_a_reason(tmp_path, source, message):
    (file := tmp_path / "check.py").write_text(source)
    with pytest.raises(InvalidInput, match=message):
        signature(from_file(file))


def test_a_class_that_needs_an_earlier_value_of_its_name_is_refused():
    source = """
        Rule = 1
        class Rule:
            parent = Rule
        Rule.parent = Rule
        def evaluate(output):
            return Rule.parent is Rule
    """
    assert "`Rule` cannot be stored with the evaluator, because its definition uses an earlier" in run_script(source)


def test_definitions_that_are_made_from_each_other_are_refused():
    source = """
        def first(): pass
        def second(): pass
        first.next, second.next = second, first
        def evaluate(output):
            return first.next is second
    """
    assert "each is made from the other" in run_script(source)


def test_a_value_that_contains_itself_and_has_no_name_is_refused():
    loop = []
    loop.append(loop)

    def evaluate(output, rules=[loop]):  # noqa: B006
        return len(rules)

    del loop
    with pytest.raises(InvalidInput, match="cannot be stored"):
        from_function(evaluate)


def test_a_default_that_cannot_be_stored_is_not_replaced_by_a_later_value_of_its_name():
    source = """
        import threading
        marker = threading.Lock()
        def evaluate(output, first=marker):
            return first == marker
        marker = 1
    """
    assert "cannot be stored" in run_script(source)
