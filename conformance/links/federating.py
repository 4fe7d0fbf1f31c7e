"""Setting up federation, and waiting for its links."""

import pika
from operating import drain, eventually


def set_upstream(site, uri, name="up", **settings):
    """The keywords have underscores in place of dashes."""
    value = {"uri": uri, "reconnect-delay": 1} | {key.replace("_", "-"): it for key, it in settings.items()}
    site.api.write("parameters", "federation-upstream", site.vhost, name, json={"value": value})


def federate(site, pattern, apply_to, definition=None):
    definition = definition or {"federation-upstream-set": "all"}
    site.api.set_policy(site.vhost, "federated", pattern, definition, apply_to)


def links(site):
    return sorted(site.api.read("federation-links", site.vhost), key=lambda link: link["upstream"])


def await_running(site, count=1):
    return eventually(lambda: links(site), [{"status": "running"}] * count)


def names_of(site, kind):
    return [it["name"] for it in site.api.read(kind, site.vhost) if it["name"].startswith("federation: ")]


def upstream_bindings(site, exchange="x"):
    """Those that downstreams have made."""
    found = site.api.get("exchanges", site.vhost, exchange, "bindings", "source")
    return [it for it in (found.json() if found.ok else []) if it["destination"].startswith("federation: ")]


def await_bindings(site, *keys, exchange="x"):
    eventually(lambda: sorted(it["routing_key"] for it in upstream_bindings(site, exchange)), sorted(keys))


def subscribe(site, *keys, queue="q", exchange="x", kind="topic"):
    site.ch.exchange_declare(exchange, kind, durable=True)
    site.ch.queue_declare(queue, durable=True)
    for key in keys:
        site.ch.queue_bind(queue, exchange, key)


def link_exchange(near, far, *keys, uri=None, **settings):
    subscribe(near, *keys)
    set_upstream(near, uri or far.uri(), **settings)
    federate(near, "^x$", "exchanges")
    await_running(near)
    await_bindings(far, *keys, exchange=settings.get("exchange", "x"))


def publish(site, key, *bodies, exchange="x", **properties):
    for body in bodies:
        site.ch.basic_publish(exchange, key, body, pika.BasicProperties(delivery_mode=2, **properties))


def receive(site, queue="q"):
    """The method, the properties and the body of the next message."""
    got = []
    eventually(lambda: got.append(site.ch.basic_get(queue, auto_ack=True)) or bool(got[-1][0]), True)
    return got[-1]


def receive_until(site, last, queue="q"):
    """The bodies that come, until `last` is among them."""
    got = []
    eventually(lambda: got.extend(drain(site.ch, queue)) or last in got, True)
    return got
