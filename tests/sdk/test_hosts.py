"""The SDK in scripts, event loops and notebooks, and beside other connections."""

import asyncio
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import eventually, missing

import marksheet
from marksheet import CodeEvaluator, Dataset, MarksheetError, Run


def script(source):
    """Run a file that has no `__main__` guard, then delete it."""
    path = Path("script.py")
    path.write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, path], capture_output=True, text=True, timeout=120)
    path.unlink()
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_importing_the_package_loads_nothing_heavy():
    assert script("import sys, marksheet; print(*{'pandas', 'numpy', 'sqlalchemy'} & set(sys.modules))") == []
    assert set(marksheet.__all__) == {*marksheet.sdk.__all__, "depends_on"} and "run" in dir(marksheet)


def test_the_first_call_opens_the_default_store():
    printed = script("""
        import os
        from marksheet import Dataset
        print(os.path.exists(".marksheet"), Dataset.create("first").name, os.path.exists(".marksheet"))
    """)
    assert printed == ["False", "first", "True"]


def test_objects_keep_to_the_store_that_they_came_from(dataset):
    evaluator = dataset.attach("length text=@response")
    with marksheet.connect(Path("other.db")):
        other = Dataset.create("other")
        assert other != dataset and Dataset.list() == [other]
        assert marksheet.run(dataset, evaluator).status == "completed" and Run.list() == []
        with pytest.raises(ValueError, match="another connection"):
            other.attach(evaluator)
    with pytest.raises(ValueError, match="ftp"):
        marksheet.connect("ftp://store")
    assert Dataset.list() == [dataset]
    with pytest.raises(MarksheetError, match="closed"):
        other.get_dataframe()


def test_background_work_goes_on_after_its_script_exits(criteria, tmp_path):
    [uid] = script(f"""
        import os, time
        from marksheet import CodeEvaluator

        def evaluate(response: str):
            while not os.path.exists({str(tmp_path / "gate")!r}):
                time.sleep(0.02)
            return len(response) > 10

        print(CodeEvaluator.create({criteria.uid}, evaluate).execute("train"))
    """)
    evaluator = criteria.get_evaluator()
    assert evaluator.poll_execution_result(int(uid)) == ("running", {})
    Path("gate").touch()
    eventually(lambda: evaluator.get_execution_status(int(uid)) == "completed")
    assert len(evaluator.get_execution_result(int(uid))) == 3


def test_a_fork_opens_the_store_for_itself(dataset):
    printed = script("""
        import multiprocessing
        from marksheet import Dataset

        dataset = Dataset.get("answers")
        dataset.get_dataframe()
        child = multiprocessing.get_context("fork").Process(target=dataset.update, args=["renamed"])
        child.start()
        child.join()
        print(dataset.name)
    """)
    assert printed == ["renamed"]


def test_it_works_inside_a_running_event_loop(criteria):
    async def evaluate(response: str):
        await asyncio.sleep(0)
        return len(response) > 10

    async def main():
        evaluator = CodeEvaluator.create(criteria.uid, evaluate)
        uids = evaluator.execute("test"), evaluator.execute("test", sync=True)
        return [evaluator.poll_execution_result(uid, sync=True) for uid in uids]

    assert asyncio.run(main()) == [("completed", {"doc::4": {"score": 1}})] * 2


def test_it_works_in_a_jupyter_kernel(criteria, tmp_path, monkeypatch):
    try:
        from jupyter_client.manager import run_kernel
    except ImportError:
        missing("jupyter_client is not installed")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    cells = [
        "import re\nimport marksheet\nimport pandas as pd\nWORD = re.compile(r'\\w+')",
        "def words(text):\n    return len(WORD.findall(text))",
        "def evaluate(df):\n    return pd.DataFrame({'score': df['response'].map(words) > 2})",
        f"evaluator = marksheet.CodeEvaluator.create({criteria.uid}, evaluate)",
        "assert evaluator.poll_execution_result(evaluator.execute('valid'), sync=True)[0] == 'completed'",
        "marksheet.run('answers', evaluator, split='train')",
    ]
    messages = []
    with run_kernel() as kernel:
        for cell in cells:
            reply = kernel.execute_interactive(cell, output_hook=messages.append, timeout=120)["content"]
            assert reply["status"] == "ok", reply
    [shown] = [message["content"]["data"] for message in messages if message["msg_type"] == "execute_result"]
    assert "<table" in shown["text/html"] and "long_enough" in shown["text/html"]
    assert criteria.get_evaluator().preview("train")["score"].tolist() == [1, 0, 1]
