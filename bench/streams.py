"""The workloads of `bench/compare` on streams."""

import os
import time
from dataclasses import replace

from trial import Figures, Trial, figures_of

SIZE = "--size", "100"
LIVE_RATE = "--rate", "2000"
RATES = ["rate", "broker_cpu_us", "client_cores", "peak_rss_mib"]
REPLAYS = [f"{readers}_{field}" for readers in ("one", "ten") for field in RATES[:3]]
SEEKS = [f"seek_{by}_{percentile}_us" for by in ("offset", "time") for percentile in ("p50", "p99")]
FIELDS = {
    **dict.fromkeys(["stream-reliable", "stream-reliable-native"], RATES),
    **dict.fromkeys(["stream-replay", "stream-replay-native"], REPLAYS),
    "stream-long": ["fill_rate", "disk_bytes_per_message", "full_rss_mib", "full_disk_mib"]
    + ["restart_ms", "recover_ms", "started_rss_mib", *SEEKS, "live_p99_us"]
    + [f"{field}_{how}" for how in ("native", "amqp") for field in ("live_p99_growth", "replay_rate")]
    + ["peak_rss_mib"],
}


def replays(trial: Trial, count: int) -> Figures:
    stream = *SIZE, "--pmessages", str(count)
    figures = {"fill_rate": trial.bench("fill", *stream)["rate"]}
    for name, readers in ("one", "1"), ("ten", "10"):
        replay = trial.bench(
            "replay", *stream, "--filled", "--consumers", readers, "--time", str(trial.seconds)
        )
        figures |= {f"{name}_{field}": value for field, value in replay.items()}
    return figures


def live_p99_us(trial: Trial) -> float:
    """From publish to delivery, on a durable queue with confirms."""
    queue = replace(trial, queue_type="classic", scheme="amqp")
    with queue.spawn("latency-confirm", *LIVE_RATE, "--time", str(trial.seconds), run_id="live") as process:
        return figures_of(process)["deliver_p99_us"]


def beside_replay(trial: Trial, stream: tuple[str, ...]) -> tuple[float, float]:
    """Returns the live queue's 99th percentile, and the replay's rate."""
    # The live run has a second of warm-up, and must begin and end within the replay.
    with trial.spawn("replay", *stream, "--filled", "--time", str(trial.seconds + 4)) as replay:
        # A reader on another machine would take no processor from the broker, or from the live queue's clients.
        os.setpriority(os.PRIO_PROCESS, replay.pid, 19)
        time.sleep(0.5)
        p99_us = live_p99_us(trial)
        return p99_us, figures_of(replay)["rate"]


def long_stream(trial: Trial, count: int) -> Figures:
    stream = *SIZE, "--pmessages", str(count)
    fill = trial.bench("fill", *stream)
    figures = {"fill_rate": fill["rate"], "disk_bytes_per_message": fill["disk_bytes_per_message"]}
    time.sleep(trial.seconds)
    figures |= {"full_rss_mib": trial.memory_mib("VmRSS"), "full_disk_mib": trial.disk_mib()}
    peaks = []
    for field, halt in ("restart_ms", trial.broker.stop), ("recover_ms", trial.broker.kill):
        peaks.append(trial.memory_mib("VmHWM"))
        halt()
        figures[field] = trial.timed_start("await-fill", *stream)
    # RabbitMQ leaves its writes to the kernel, which would otherwise do them during the next measurements.
    os.sync()
    figures["started_rss_mib"] = trial.memory_mib("VmRSS")
    seeks = trial.bench("seek", *stream, "--filled")
    figures |= {f"seek_{field}": value for field, value in seeks.items() if field.endswith("_us")}
    alone = figures["live_p99_us"] = live_p99_us(trial)
    for how, scheme in ("native", "stream"), ("amqp", "amqp"):
        p99_us, rate = beside_replay(replace(trial, scheme=scheme), stream)
        figures |= {f"live_p99_us_{how}": p99_us, f"live_p99_growth_{how}": p99_us / alone}
        figures[f"replay_rate_{how}"] = rate
    return figures | {"peak_rss_mib": max(*peaks, trial.memory_mib("VmHWM"))}


def measure(trial: Trial, workload: str, replayed: int, long: int) -> Figures:
    trial = replace(trial, scheme="stream" if workload.endswith(("-native", "-long")) else "amqp")
    if workload == "stream-long":
        return long_stream(trial, long)
    if workload.startswith("stream-replay"):
        return replays(trial, replayed)
    return trial.bench("reliable", *SIZE, "--time", str(trial.seconds))
