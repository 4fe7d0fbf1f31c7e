"""Defining shovels, and waiting for what they do."""

from operating import depth, drain, eventually


def put(site, keys, name="dig"):
    return site.api.put("parameters", "shovel", site.vhost, name, json={"value": keys})


def define(site, source, destination, name="dig", **keys):
    """A shovel on `site` between two URIs. Its keys have `_` for `-`, and it reconnects after a second."""
    value = {"src-uri": source, "dest-uri": destination, "reconnect-delay": 1}
    response = put(site, value | {key.replace("_", "-"): given for key, given in keys.items()}, name)
    assert response.status_code in (201, 204), response.text


def status(site, name="dig"):
    return next((it for it in site.api.read("shovels", site.vhost) if it["name"] == name), None)


def await_status(site, name="dig", **expected):
    return eventually(lambda: status(site, name), expected)


def run(site, source, destination, name="dig", **keys):
    define(site, source, destination, name, **keys)
    return await_status(site, name, state="running")


def local(site):
    return f"amqp:///{site.vhost}"


def declare(site, queue, **arguments):
    site.ch.queue_declare(queue, durable=True, arguments=arguments)


def arrived(site, queue, count):
    """The bodies in the queue, once it has so many."""
    eventually(lambda: depth(site.ch, queue), count)
    return drain(site.ch, queue)


def first(site, queue):
    """The method, the properties and the body of the queue's one message."""
    eventually(lambda: depth(site.ch, queue), 1)
    return site.ch.basic_get(queue, auto_ack=True)


def messages_in(site, queue):
    """Ready or not."""
    return site.api.read("queues", site.vhost, queue).get("messages")


def numbers(stop, start=0):
    return [str(number) for number in range(start, stop)]
