"""The producer, the consumers and the collector of receipts, each in a process of its own."""

import signal
from collections.abc import Callable
from multiprocessing import Process

from consumer import DIED_ON_PURPOSE

Job = Callable[[], None]


def work(job: Job, lifetime_seconds: int) -> None:
    # Ctrl-C is for the main process, which ends this one. The alarm does so if that process is gone.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.alarm(lifetime_seconds)
    job()


class Workers:
    def __init__(self, lifetime_seconds: int) -> None:
        self.lifetime_seconds = lifetime_seconds
        self.jobs: dict[Process, Job] = {}

    def start(self, job: Job) -> None:
        process = Process(target=work, args=(job, self.lifetime_seconds), daemon=True)
        process.start()
        self.jobs[process] = job

    def replace_the_dead(self) -> int:
        dead = [process for process in self.jobs if not process.is_alive()]
        for process in dead:
            if process.exitcode != DIED_ON_PURPOSE:
                raise SystemExit(f"a worker ended with status {process.exitcode}")
            self.start(self.jobs.pop(process))
        return len(dead)

    def kill(self) -> None:
        for process in self.jobs:
            process.kill()
            process.join()
