"""The checks of `scale` that concern the end-to-end guarantees."""

import random
import statistics
import time

from trial import MILLION, Fresh, Rows, Trial, open_channel

ROUNDS = 3
GROUPED = ["--queue-args", "x-group-by=header:key"]


def deduplicated(window: str) -> list[str]:
    return ["--message-ids", "--queue-args", f"x-deduplication-window={window}"]


def in_ledger(ttl: str) -> list[str]:
    return ["--message-ids", "--queue-args", f"x-ledger-ttl={ttl}"]


def guarantee_speeds(fresh: Fresh) -> Rows:
    cases = {
        "plain": [],
        "1,000 groups": ["--keys", "1000", *GROUPED],
        "100,000 groups": ["--keys", "100000", *GROUPED],
        "deduplication": deduplicated("1h"),
        "receipts": ["--message-ids", "--receipts"],
        "ledger": in_ledger("1h"),
    }
    rounds = [
        {case: fresh().bench("reliable", *cases[case])["rate"] for case in cases} for _ in range(ROUNDS)
    ]
    rates = {case: statistics.median(rates[case] for rates in rounds) for case in cases}
    for case, rate in rates.items():
        yield case, f"{rate:,.0f}/s, {rate / rates['plain']:.0%}"


def guarantee_sizes(fresh: Fresh) -> Rows:
    for case, flags in ("10 million keys", deduplicated("1d")), ("10 million histories", in_ledger("1d")):
        trial = fresh()
        trial.bench("reliable", "-s", "64", "-C", str(10 * MILLION), *flags)
        yield case, f"{across_a_kill(trial)}; index {trial.disk_mib('index-*'):,.0f} MiB"

    trial = fresh()
    delay(trial, 10 * MILLION)
    yield "10 million delays of up to 30 days", across_a_kill(trial)

    for case, keys in ("5 million in one group", 1), ("5 million in a million groups", MILLION):
        trial = fresh()
        trial.bench("fill", "-C", str(5 * MILLION), "--keys", str(keys), *GROUPED)
        yield case, across_a_kill(trial)


def guarantee_disk(fresh: Fresh) -> Rows:
    for case, flags in ("keys", deduplicated("30s")), ("histories", in_ledger("30s")):
        trial = fresh()
        trial.bench("reliable", "-s", "64", "-C", str(2 * MILLION), *flags)
        before_mib = trial.disk_mib("index-*")
        time.sleep(35)
        yield (
            f"2 million {case}, kept for 30 s",
            f"{before_mib:,.0f} MiB, then {trial.disk_mib('index-*'):,.0f} MiB",
        )


def delay(trial: Trial, count: int) -> None:
    channel, dice, distinct = open_channel(trial), random.Random(1), 10_000
    arguments = {"x-delayed-type": "direct"}
    channel.call(
        "exchange.declare", exchange="later", type="x-delayed-message", durable=True, arguments=arguments
    )
    headers = ({"x-delay": dice.randint(3_600_000, 30 * 86_400_000)} for _ in range(distinct))
    frames = [
        channel.publish_frames("later", "", bytes(256), delivery_mode=2, headers=each) for each in headers
    ]
    batch = b"".join(frame for message in frames for frame in message)
    for _ in range(count // distinct):
        channel.connection.write(batch)
    channel.declare("synced")


def across_a_kill(trial: Trial) -> str:
    time.sleep(trial.seconds)
    peak_mib = trial.memory_mib("VmHWM")
    trial.broker.kill()
    start_ms = trial.timed_start("ready")
    # Groups are rebuilt after the start.
    busy_seconds = time_until_idle(trial)
    peak_mib = max(peak_mib, trial.memory_mib("VmHWM"))
    return f"{peak_mib:.0f} MiB; recovers in {start_ms:.0f} ms, and is idle after {busy_seconds:.1f} s"


def time_until_idle(trial: Trial) -> float:
    began, step = time.monotonic(), 0.25
    while True:
        before = trial.cpu_seconds()
        time.sleep(step)
        if trial.cpu_seconds() - before < step / 50:
            return time.monotonic() - began - step
