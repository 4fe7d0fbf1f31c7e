"""How long an operator's requests on 100,000 queues hold up the messages of another virtual host."""

import base64
import json
import time
import urllib.request

from trial import Fresh, Rows, Trial, figures_of

QUEUES = 100_000
PROBE_SECONDS = 8


def call(trial: Trial, method: str, path: str, body: bytes | None) -> None:
    login = base64.b64encode(b"guest:guest").decode()
    headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{trial.broker.http_url}/{path}", body, headers, method=method)
    with urllib.request.urlopen(request) as answer:
        while answer.read(1 << 20):
            pass


def definitions() -> bytes:
    names = [f"queue-{number}" for number in range(QUEUES)]
    binding = {"vhost": "large", "source": "amq.direct", "destination_type": "queue"}
    document = {
        "vhosts": [{"name": "large"}],
        "queues": [{"vhost": "large", "name": name, "durable": True} for name in names],
        "bindings": [{**binding, "destination": name, "routing_key": name} for name in names],
    }
    return json.dumps(document).encode()


def operators(fresh: Fresh) -> Rows:
    policy = json.dumps({"pattern": "^queue", "definition": {"max-length": 1000}}).encode()
    requests = {
        "nothing": ("GET", "api/whoami", None),
        "an import": ("POST", "api/definitions", definitions()),
        "nothing, with the queues there": ("GET", "api/whoami", None),
        "setting a policy": ("PUT", "api/policies/large/limit", policy),
        "deleting it": ("DELETE", "api/policies/large/limit", None),
        "listing the queues": ("GET", "api/queues", None),
        "listing the bindings": ("GET", "api/bindings", None),
        "an export": ("GET", "api/definitions", None),
        "the overview": ("GET", "api/overview", None),
        "deleting the virtual host": ("DELETE", "api/vhosts/large", None),
    }
    trial = fresh()
    for case, request in requests.items():
        with trial.spawn("latency", "--time", str(PROBE_SECONDS), run_id="probe") as probe:
            time.sleep(1.5)
            began = time.monotonic()
            call(trial, *request)
            seconds = time.monotonic() - began
            assert probe.poll() is None, "the traffic has ended before the request"
            longest_ms = figures_of(probe)["deliver_max_us"] / 1000
        yield case, f"takes {seconds:.2f} s; the longest delay is {longest_ms:.0f} ms"
