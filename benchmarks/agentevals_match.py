"""Scores a file of transcripts with agentevals, storing nothing. It runs in an environment of its own."""

import hashlib
import json
import os
import sys

from agentevals.trajectory.match import create_trajectory_match_evaluator

os.environ["LANGSMITH_TRACING_V2"] = "false"
match = create_trajectory_match_evaluator(trajectory_match_mode="superset", tool_args_match_mode="exact")
with open(sys.argv[2], "rb") as lines:
    rows = map(json.loads, lines)
    scores = [int(match(outputs=row["actual"], reference_outputs=row["expected"])["score"]) for row in rows]
print(json.dumps({"checksum": hashlib.sha256(json.dumps(scores).encode()).hexdigest()[:10]}))
