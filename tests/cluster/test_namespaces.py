"""`dask scheduler` and `dask worker`, on machines that share no disk and no key with the client."""

import functools
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.isolation import is_isolated
from tests.cluster.project import agent, scorecard, write_project
from tests.support.agent_clis import run_this_test_isolated
from tests.support.fake_api import HANG, FakeApi
from tests.support.tool_model import results

pytestmark = [pytest.mark.integration, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux namespaces")]
TASKS = 12


def in_own_namespace(test):
    @functools.wraps(test)
    def run(**fixtures):
        if is_isolated():
            return test(**fixtures)
        return run_this_test_isolated()

    return run


@in_own_namespace
def test_two_workers_give_the_local_scorecard_also_when_one_is_killed(tmp_path, cli):
    from benchmarks.cluster.network import HOST, SCHEDULER, Network

    class ModelOnTheBridge(FakeApi):
        def server_bind(self):
            self.socket.bind((HOST, 0))
            self.server_port = self.socket.getsockname()[1]

    def keys(calls):
        return {call.headers["authorization"].removeprefix("Bearer ") for call in calls}

    root = tmp_path / "project"
    command = write_project(root, TASKS)
    on_cluster = [*command, "--executor", "dask", "--scheduler", SCHEDULER, "--max-workers", 4]
    with closing(Network(tmp_path)) as network, ModelOnTheBridge(agent) as api:
        url = {"OPENAI_BASE_URL": f"http://{HOST}:{api.server_port}/v1"}
        workers = [network.add_worker(2, url | {"OPENAI_API_KEY": key}) for key in ("first", "second")]
        local = cli(*command, cwd=root, env=url).json
        assert (local["variants"][0]["passed"], local["variants"][0]["failed"]) == (8, 4)
        network.wait_for_workers(2)
        assert not any(Path(f"/proc/{worker.pid}/root{root}").exists() for worker in workers)

        api.calls.clear()
        remote = cli(*on_cluster, cwd=root, env={"OPENAI_API_KEY": None}).json
        assert scorecard(remote) == scorecard(local)
        assert remote["total_rollouts"] == TASKS and keys(api.calls) == {"first", "second"}

        stuck, lock = [], threading.Lock()

        def kill_the_second_when_both_its_slots_wait(call):
            if keys([call]) == {"first"} or not results(call):
                return agent(call)
            with lock:
                stuck.append(call)
                if len(stuck) == 2:
                    workers[1].kill()
            return HANG

        api.calls.clear()
        api.handler = kill_the_second_when_both_its_slots_wait
        killed = cli(*on_cluster, cwd=root, env={"OPENAI_API_KEY": None})
        assert scorecard(killed.json) == scorecard(local)
        started = sum(not results(call) for call in api.calls)
        assert killed.json["total_rollouts"] == started == TASKS + 2
        assert "A worker was lost with 2 rollouts" in killed.stderr

        network.add_worker(1, url)
        network.wait_for_workers(2)
        api.calls.clear()
        refused = cli(*on_cluster, cwd=root)
        assert refused.code == 1 and not api.calls
        assert "On the worker tcp://10.77.0.5" in refused.stderr and "OPENAI_API_KEY" in refused.stderr
