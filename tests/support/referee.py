"""The referee on a loopback port, with its project in a folder."""

import asyncio
import threading

from benchmarks.referee.server import Faults, Server, write_project
from benchmarks.referee.world import World


class Referee:
    def __init__(self, root, seed=1, noise=0.0, held_in=60, held_out=40, latency_ms=0):
        self.root = root
        self.world = World(seed, noise, held_in, held_out)
        self.server = Server(self.world, latency_ms / 1000)
        self.skill_path = root / ".agents/skills/house-style/SKILL.md"
        self.harness_path = root / "harness.yaml"
        self.tasks_path = root / "eval-tasks.yaml"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._listener = self._run(asyncio.start_server(self.server.connection, "127.0.0.1", 0, backlog=4096))
        self.base_url = f"http://127.0.0.1:{self._listener.sockets[0].getsockname()[1]}/v1"
        write_project(self.world, root, self.base_url)

    def stats(self):
        """A dict: rollouts, rollouts_by_split, reflections, held_out_leaks, peak_concurrency, faults."""
        return self._run(self.server.route("GET", "/stats", b""))[1]

    def truth(self, text):
        """A `Truth`: .score, .broken_share, .broken_tasks, .memorised_lines, .useless_lines, .bytes."""
        return self.world.truth(text)

    def faults(self, **faults):
        """As `POST /faults`: kind, share, after, count, retry_after. No argument clears them."""
        self.server.faults = Faults(**faults)

    def close(self):
        self._run(self._hang_up())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _hang_up(self):
        self._listener.close()
        await asyncio.sleep(0)
        connections = asyncio.all_tasks() - {asyncio.current_task()}
        for connection in connections:
            connection.cancel()
        await asyncio.gather(*connections, return_exceptions=True)

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(timeout=30)
