"""How long a repair of a million messages takes, and how long it holds up the messages of another queue."""

import json
import time
from typing import Any

from operators import call
from trial import MILLION, Fresh, Rows, figures_of, open_channel

PROBE_SECONDS = 12
SOURCE = "api/queues/%2F/bench.trial.0"


def repairs(fresh: Fresh) -> Rows:
    to_target = {"all": True, "to": {"queue": "target"}}
    cases: dict[str, tuple[str, dict[str, Any], dict[str, str]]] = {
        "a move": ("move", to_target, {}),
        "a move into a queue that deduplicates": ("move", to_target, {"x-deduplication-window": "1h"}),
        "a copy": ("copy", to_target, {}),
        "a deletion": ("delete", {"all": True}, {}),
        "an export": ("export", {}, {}),
    }
    for case, (action, request, arguments) in cases.items():
        trial = fresh()
        trial.bench("fill", "-C", str(MILLION), "--message-ids")
        channel = open_channel(trial)
        channel.declare("target", arguments)
        with trial.spawn("latency-confirm", "--time", str(PROBE_SECONDS), run_id="probe") as probe:
            time.sleep(1.5)
            began = time.monotonic()
            call(trial, "POST", f"{SOURCE}/messages/{action}", json.dumps(request).encode())
            seconds = time.monotonic() - began
            assert probe.poll() is None, f"the traffic has ended before the request, of {seconds:.0f} s"
            longest_ms = figures_of(probe)["deliver_max_us"] / 1000
        assert channel.inspect("target").message_count == (MILLION if "to" in request else 0)
        peak_mib = trial.memory_mib("VmHWM")
        yield case, f"takes {seconds:.1f} s; the longest delay is {longest_ms:.0f} ms; {peak_mib:.0f} MiB"
