"""Counts that the processes share. They pace the run and fill its report; no check relies on them."""

import multiprocessing


class Count:
    def __init__(self) -> None:
        self.shared = multiprocessing.Value("q", 0)

    def add(self, amount: int = 1) -> None:
        with self.shared.get_lock():
            self.shared.value += amount

    def get(self) -> int:
        return int(self.shared.value)


class Tally:
    def __init__(self) -> None:
        self.confirmed = Count()
        self.resent = Count()
        self.applied = Count()
        self.retries = Count()
        self.repeats = Count()
        self.receipts = Count()
        self.duplicates = Count()
        self.consumer_deaths = Count()
        self.broker_kills = Count()
