"""Scores a file of transcripts with agentevals, storing nothing."""

import hashlib
import json
import sys

from agentevals.trajectory.match import create_trajectory_match_evaluator

match = create_trajectory_match_evaluator(trajectory_match_mode="superset", tool_args_match_mode="exact")
with open(sys.argv[1], "rb") as lines:
    rows = map(json.loads, lines)
    scores = [int(match(outputs=row["actual"], reference_outputs=row["expected"])["score"]) for row in rows]
print(json.dumps({"checksum": hashlib.sha256(json.dumps(scores).encode()).hexdigest()[:10]}))
