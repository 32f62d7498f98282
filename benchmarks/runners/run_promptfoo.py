"""promptfoo sends each row to two prompts by two models, and checks and stores the replies. Arguments: PROGRAM FILE."""

import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

PROMPTS = ["Answer this. {{question}}", "Answer this briefly. {{question}}"]
MODELS = ["small", "large"]
WANTED, AT_ONCE = '"correct"', 256


def passed(program: str, file: Path) -> int:
    settings = {"apiBaseUrl": os.environ["OPENAI_BASE_URL"]}
    with file.open("rb") as lines:
        config = {
            "prompts": PROMPTS,
            "providers": [{"id": f"openai:chat:{model}", "config": settings} for model in MODELS],
            "defaultTest": {"assert": [{"type": "contains", "value": WANTED}]},
            "tests": [{"vars": {"question": row["question"]}} for row in map(json.loads, lines)],
        }
    Path("config.json").write_text(json.dumps(config))
    quiet = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "DEBUG_LOG")}
    command = [program, "eval", "-c", "config.json", "-j", str(AT_ONCE), "--no-table", "--no-progress-bar"]
    environment = os.environ | quiet | {"PROMPTFOO_CONFIG_DIR": os.getcwd()}
    # Its status is not 0 when any reply fails the check.
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=False).stdout
    if "passed" not in (words := output.split()):
        raise SystemExit(f"promptfoo gave no result.\n{output}")
    return int(words[words.index("passed") - 1].replace(",", ""))


def calls_so_far() -> int:
    with urlopen(f"{os.environ['MOCK_JUDGE']}/calls", timeout=5) as reply:
        return int(json.load(reply)["calls"])


if __name__ == "__main__":
    before = calls_so_far()
    print(json.dumps({"passed": passed(sys.argv[1], Path(sys.argv[2])), "calls": calls_so_far() - before}))
