"""What the run prints."""

from tally import Tally

FAULTS_SHOWN = 15


def heading() -> None:
    print(f"\n{'time':>7} {'confirmed':>10} {'applied':>10} {'receipts':>10}", flush=True)


def progress(seconds: float, tally: Tally, note: str = "") -> None:
    counts = " ".join(f"{count.get():>10,}" for count in (tally.confirmed, tally.applied, tally.receipts))
    print(f"{seconds:5.1f} s {counts}   {note}".rstrip(), flush=True)


def summary(tally: Tally) -> None:
    print()
    for count, meaning in (
        (tally.broker_kills, "times the broker was killed"),
        (tally.resent, "transfers were sent again because no confirm came"),
        (tally.duplicates, "of those had arrived before, and were dropped as duplicates"),
        (tally.retries, "deliveries failed, and were retried after a delay"),
        (tally.consumer_deaths, "consumers died between their work and their ack"),
        (tally.repeats, "deliveries were of work already done, which the database recognised"),
    ):
        print(f"{count.get():>7,} {meaning}")
    print(flush=True)


def verdict(claim: str, faults: list[str]) -> bool:
    print(f"{'FAILED' if faults else 'ok':>7} {claim}")
    for fault in faults[:FAULTS_SHOWN]:
        print(f"{'':>9} {fault}")
    if len(faults) > FAULTS_SHOWN:
        print(f"{'':>9} and {len(faults) - FAULTS_SHOWN:,} more")
    return not faults
