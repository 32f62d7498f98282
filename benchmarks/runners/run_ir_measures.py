"""Six measures of each row of a JSONL file, by ir-measures. It prints their means, and stores nothing."""

import json
import sys

from ir_measures import AP, RR, P, R, Success, calc_aggregate, nDCG

MEASURES = {"recall": R, "precision": P, "ndcg": nDCG, "map": AP, "mrr": RR, "hit": Success}

qrels, run = {}, {}
with open(sys.argv[1], "rb") as lines:
    for row in map(json.loads, lines):
        qrels[str(row["id"])] = row["relevant"]
        run[str(row["id"])] = {document: -float(rank) for rank, document in enumerate(row["retrieved"])}
means = calc_aggregate([measure @ 10 for measure in MEASURES.values()], qrels, run)
print(json.dumps({name: means[measure @ 10] for name, measure in MEASURES.items()}))
