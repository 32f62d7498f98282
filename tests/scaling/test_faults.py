"""The fault campaign. MARKSHEET_TEST_ROUNDS sets its length, and MARKSHEET_TEST_SEED its choices."""

import os
import random
import signal
import time
from contextlib import ExitStack, nullcontext

from distributed import Client
from judges.provider import providing
from scaling.fleet import Cluster, holders
from scaling.workloads import Traffic, furnish, outcome, plain, until_decided, variants
from scoring import finish
from servers import serving
from support import eventually

from marksheet.model.runs import RunRequest
from marksheet.service import Service

# Each starts two runs, which end with this status. Traffic flows beside the plain ones.
WORKLOADS = {plain: "completed", variants: "completed", until_decided: "decided"}


class Campaign:
    """A server and two workers on one database. One of the workers scores locally, and the others on the cluster.

    A fault returns whether it struck work in progress. Nothing resumes a run: the survivors must.
    """

    def __init__(self, stack, fleet, postgres, chance):
        self.stack, self.fleet, self.postgres, self.chance = stack, fleet, postgres, chance
        self.url, self.cluster = postgres.new_database(), Cluster(fleet)
        self.service = stack.enter_context(Service.open(self.url))
        for _ in range(2):
            self.cluster.add_worker()
        local = {"MARKSHEET_LEASE_SECONDS": "2"}
        self.on_cluster = {**local, "MARKSHEET_CLUSTER": self.cluster.address}
        self.workers = {fleet.worker(self.url, env): env for env in (local, self.on_cluster)}
        self.start_server()
        furnish(self.service, stack.enter_context(providing()))
        undisturbed = {workload: workload(self.service) for workload in WORKLOADS}
        self.traffic = Traffic(self.service, lambda: self.server)
        self.expected = {
            workload: [outcome(self.service, finish(self.service, run)) for run in runs]
            for workload, runs in undisturbed.items()
        }
        for workload, status in WORKLOADS.items():
            assert [each[0] for each in self.expected[workload]] == [status] * 2

    def start_server(self):
        self.server = self.stack.enter_context(serving(self.url, self.fleet.folder, env=self.on_cluster))

    def play(self, fault, workload):
        self.cluster.ready()
        for worker in self.workers:
            self.fleet.await_line(worker, "Waiting for runs")
        self.service.upkeep.prune(keep=0)
        with self.server.connect() as remote:
            self.runs = {}
            if workload is variants and fault in (Campaign.kill_worker, Campaign.pause_worker):
                # An idle server would keep the whole group for itself.
                self.runs[remote.runs.start(RunRequest("data")).id] = self.expected[plain][0]
            self.runs.update(zip([run.id for run in workload(remote)], self.expected[workload]))
        with self.traffic.flowing() if workload is plain else nullcontext():
            struck = fault(self)
        eventually(lambda: not any(map(self.unfinished, self.runs)))
        for run, expected in self.runs.items():
            assert outcome(self.service, found := self.service.runs.get(run)) == expected, found.reason
        self.traffic.check()
        assert self.service.upkeep.check().problems == []
        assert all(process.poll() is None for process in (self.server.process, *self.workers))
        return struck

    def unfinished(self, run):
        return self.service.runs.get(run).status in ("running", "unknown")

    def midway(self, processes, in_code=False):
        """One of these processes and its run, once a random part of a step is committed. None if they have no run.

        The step is the code evaluator's or, half the time, the run's task if it has one.
        """
        share, by_id = self.chance.uniform(0, 0.5), {process.pid: process for process in processes}
        in_code = in_code or self.chance.random() < 0.5
        while any(map(self.unfinished, self.runs)):
            for run, pid in holders(self.service).items():
                if pid in by_id:
                    found, (_, *counts) = self.service.runs.get(run), self.runs[run][1][0]
                    if (found.executions if in_code else found.everything)[0].summary.done > share * sum(counts):
                        return by_id[pid], run
            time.sleep(0.05)
        return None, None

    def busy_dask_workers(self):
        with Client(self.cluster.address, set_as_default=False) as client:
            pids = client.run(os.getpid)
            self.midway([self.server.process], in_code=True)
            busy = {pids.get(address) for address, tasks in client.processing().items() if tasks}
        return [worker for worker in self.cluster.workers if worker.pid in busy]

    def kill_dask_worker(self):
        if not (busy := self.busy_dask_workers()):
            return False
        self.cluster.remove_workers(busy[0])
        struck = self.server.process.pid in holders(self.service).values()
        self.cluster.add_worker()
        return struck

    def kill_scheduler(self):
        if not self.busy_dask_workers():
            return False
        self.fleet.kill(self.cluster.scheduler)
        struck = self.server.process.pid in holders(self.service).values()
        # Dask's workers do not outlive their scheduler.
        self.cluster.remove_workers(*self.cluster.workers)
        self.cluster.start_scheduler()
        for _ in range(2):
            self.cluster.add_worker()
        return struck

    def kill_server(self):
        victim, run = self.midway([self.server.process])
        if not victim:
            return False
        self.fleet.kill(victim)
        struck = self.unfinished(run)
        self.start_server()
        return struck

    def kill_worker(self):
        victim, run = self.midway(self.workers)
        if not victim:
            return False
        self.fleet.kill(victim)
        struck, env = self.unfinished(run), self.workers.pop(victim)
        self.workers[self.fleet.worker(self.url, env)] = env
        return struck

    def pause_worker(self):
        victim, run = self.midway(self.workers)
        if not victim:
            return False
        victim.send_signal(signal.SIGSTOP)
        struck = holders(self.service).get(run) == victim.pid
        eventually(lambda: holders(self.service).get(run) != victim.pid)
        time.sleep(self.chance.uniform(0, 0.5))
        victim.send_signal(signal.SIGCONT)
        return struck

    def restart_postgres(self):
        _, run = self.midway([self.server.process, *self.workers])
        if not run:
            return False
        self.postgres.control("stop")
        stopped = time.time()
        # Some outages outlast the leases.
        time.sleep(self.chance.choice([0, 0.5, 2.5]))
        self.postgres.control("start")
        finished = self.service.runs.get(run).finished_at
        return finished is None or finished.timestamp() > stopped


FAULTS = [
    Campaign.kill_dask_worker,
    Campaign.kill_scheduler,
    Campaign.kill_server,
    Campaign.kill_worker,
    Campaign.pause_worker,
    Campaign.restart_postgres,
]


def test_after_each_fault_every_run_ends_with_the_results_of_an_undisturbed_one(fleet, postgres):
    rounds, seed = int(os.environ.get("MARKSHEET_TEST_ROUNDS", len(FAULTS))), os.environ.get("MARKSHEET_TEST_SEED", "1")
    chance = random.Random(seed)
    # Three passes through the faults pair each with every workload.
    plan = [
        (fault, list(WORKLOADS)[(FAULTS.index(fault) + turn) % len(WORKLOADS)])
        for turn in range(rounds)
        for fault in chance.sample(FAULTS, len(FAULTS))
    ][:rounds]
    with ExitStack() as stack:
        campaign = Campaign(stack, fleet, postgres, chance)
        for number, (fault, workload) in enumerate(plan, 1):
            began = time.monotonic()
            # A round whose fault found nothing to strike is checked like any other, and played again.
            attempt = next((attempt for attempt in range(1, 11) if campaign.play(fault, workload)), None)
            took = f"attempt {attempt}, {time.monotonic() - began:.1f} s"
            print(f"Round {number}: {fault.__name__} in {workload.__name__}, {took}", flush=True)
            assert attempt, "the fault never struck work in progress"
