from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from scaling.fleet import holders
from scoring import builtin, code, column, publish, records
from servers import serving
from support import cli, eventually

from marksheet.model.runs import RunRequest
from marksheet.service import Service
from marksheet.store import leases


def test_servers_and_workers_share_a_queue_and_small_runs_pass_huge_ones(postgres, fleet):
    with ExitStack() as stack:
        service = stack.enter_context(Service.open(url := postgres.new_database()))
        workers = [fleet.worker(url) for _ in range(2)]
        servers = [stack.enter_context(serving(url, fleet.folder, "--no-worker")) for _ in range(2)]
        remotes = [stack.enter_context(server.connect()) for server in servers]
        publish(service, [{"n": n} for n in range(20_000)], "huge")
        service.links.attach("huge", code("import time\ndef evaluate(n: int): time.sleep(1)"))
        publish(service, [{"n": n} for n in range(10)], "small")
        service.links.attach("small", code("def evaluate(n: int): return n"))
        huge = [remote.runs.start(RunRequest("huge")).id for remote in remotes * 2]
        eventually(lambda: len(holders(service)) == len(huge))
        assert set(holders(service).values()) <= {worker.pid for worker in workers}
        for run in [remote.runs.start(RunRequest("small")) for remote in remotes * 2]:
            eventually(lambda: remotes[0].runs.get(run.id, wait=5).status == "completed")  # noqa: B023
            assert column(records(remotes[1], run), "score") == list(range(10))
        assert [remotes[0].runs.cancel(run).status for run in huge] == ["cancelled"] * len(huge)
        assert service.upkeep.check().problems == []


def test_workers_that_claim_at_once_never_get_the_same_run(service):
    publish(service, [{"text": "a"}])
    service.links.attach("data", builtin("length"))
    service.accounts.add_user("ada", "member")
    service.leave_work_to_others()
    served = service.acting_for(service.accounts.create_key("ada").secret, "api")
    queued, claimed = [served.runs.start(RunRequest("data")).id for _ in range(12)], []
    with ThreadPoolExecutor(6) as threads:
        while service.upkeep.metrics().runs_waiting:
            for granted in threads.map(leases.claim, [service._context.db] * 6, [True] * 6):
                claimed += granted
    assert sorted(lease.run_id for lease in claimed) == queued


def test_a_lease_shorter_than_the_heartbeat_is_refused():
    assert "from 2 to" in cli("runs", env={"MARKSHEET_LEASE_SECONDS": "0.1"}, status=2).stderr
