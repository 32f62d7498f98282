def test_several_runs_are_ranked(api):
    ids = []
    for wrong in (12, 0, 1):
        rows = [{"id": str(n), "actual": "ab"[n < wrong], "expected": "a"} for n in range(20)]
        dataset = api.dataset(rows=rows)
        if not ids:
            api.attach("Builtin", dataset)
        api.finish(run := api.start(dataset))
        ids.append(run["id"])
    query = "query($ids: [ID!]!) { standings(runIds: $ids) { runs { run { id } cost scores { mean rank } } } }"
    assert api(query, {"ids": ids})["standings"]["runs"] == [
        {"run": {"id": id_}, "cost": None, "scores": [{"mean": mean, "rank": rank}]}
        for id_, mean, rank in zip(ids, (0.4, 1, 0.95), ("BEHIND", "BEST", "TIED"))
    ]
