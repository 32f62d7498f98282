"""The commands of the GitHub Actions workflow in docs/ci.md."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import warm_starts
import yaml
from support import ROOT


def test_a_pull_request_is_compared_with_main_and_fails_without_it():
    shutil.copytree(ROOT / "examples", "examples")
    files = dict(re.findall(r'title="([^"]+)"\n(.*?)```', (ROOT / "docs" / "ci.md").read_text(), re.S))
    for name in ("marksheet.toml", "gates.toml"):
        Path(name).write_text(files[name])
    steps = yaml.safe_load(files[".github/workflows/evaluate.yml"])["jobs"]["evaluate"]["steps"]
    scripts = {step["name"]: step["run"] for step in steps if "run" in step}
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = {**os.environ, "PATH": path, **warm_starts.for_scripts(path), "GITHUB_STEP_SUMMARY": "summary.md"}

    def status(step, run):
        return subprocess.run(["bash", "-ec", scripts[step]], env={**environment, "RUN": run}).returncode

    assert status("Compare and check", "candidate") == 1
    assert "no baseline" in Path("summary.md").read_text()
    assert [status("Score", "main"), status("Score", "candidate"), status("Compare and check", "candidate")] == [0] * 3
    assert "| `correct` | 150 |" in Path("summary.md").read_text()
