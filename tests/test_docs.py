"""The examples in README.md and docs/*.md are tests.

Each page starts in an empty folder that holds a copy of examples/, and its fenced blocks are taken in order:

- A block whose fence says title="name" is written to that file, whatever its language, and is not run.
- Any other `sh` or `python` block runs, and must succeed, unless its fence says `notest`.
- Each block is a process of its own, so blocks share files and the store, but not variables.
- The connections `openai` and `anthropic` lead to a mock.
- The README's processes start cold. Those of other pages are forked: see warm_starts.py.
"""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

import pytest
import warm_starts
from judges.provider import Says, embedded, providing
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)(?P<flags>[^\n]*)\n(?P<body>.*?)^(?P=indent)```$", re.M | re.S)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def fitting(schema):
    """Some value that a JSON schema allows."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {key: fitting(own) for key, own in schema.get("properties", {}).items()}
    if schema.get("type") == "array":
        return [fitting(schema.get("items", {}))]
    return {"integer": 1, "number": 1, "boolean": True}.get(schema.get("type"), "Some text.")


@pytest.fixture
def models():
    """The variables that lead `openai` and `anthropic` to a mock, which answers as the example's application does."""
    answer = runpy.run_path(str(ROOT / "examples" / "app.py"))["answer"]

    def script(call):
        if "input" in call.body:
            return embedded(call)
        if schema := call.body.get("response_format", {}).get("json_schema"):
            return Says(json.dumps(fitting(schema["schema"])), tokens_in=len(str(call.body["messages"])) // 4)
        return Says(answer(call.text, f"{call.body['model']} {call.body.get('system')} {call.body['messages']}"))

    with providing() as provider:
        provider.script = script
        yield {"OPENAI_BASE_URL": provider.url, "ANTHROPIC_BASE_URL": provider.url.removesuffix("/v1")}


@each_page
def test_examples_run(page, models):
    shutil.copytree(ROOT / "examples", "examples")
    environment = {**os.environ, **models, "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    if page.name != "README.md":
        environment |= warm_starts.for_scripts(environment["PATH"])
    text = page.read_text(encoding="utf-8")
    for block in FENCE.finditer(text):
        body = textwrap.dedent(block["body"])
        if title := re.search(r'title="([^"]+)"', block["flags"]):
            Path(title[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(title[1]).write_text(body, encoding="utf-8")
        elif block["language"] in RUNNERS and "notest" not in block["flags"].split():
            command = [*RUNNERS[block["language"]], body]
            done = subprocess.run(command, input="", capture_output=True, text=True, env=environment, timeout=300)
            line = text.count("\n", 0, block.start()) + 1
            assert done.returncode == 0, f"{page.name}, line {line}:\n{body}\n{done.stdout}\n{done.stderr}"


@each_page
def test_links_lead_to_files(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text(encoding="utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_index_lists_every_page():
    index = (ROOT / "docs" / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES if page.name != "README.md" and f"({page.name})" not in index] == []
