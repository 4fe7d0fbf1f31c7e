"""Federation's parameters, policies, status routes and commands."""

import json

import pytest
from federating import await_bindings, await_running, federate, link_exchange, links, set_upstream, subscribe
from operating import Api, User, assert_error, assert_like, ctl, eventually

URI = "amqp://someone:s3cret@127.0.0.1:1"


@pytest.fixture
def status(near, far):
    """That of a running link."""
    link_exchange(near, far, "k")
    return await_running(near)[0]


def connections(site):
    return {it["name"] for it in site.api.read("vhosts", site.vhost, "connections")}


def test_an_upstream_is_read_back_and_exported_as_it_was_written(near):
    value = {"uri": [URI], "max-hops": 2, "bind-nowait": True, "channel-use-mode": "single"}
    near.api.write("parameters", "federation-upstream", near.vhost, "up", json={"value": value})
    assert near.api.read("parameters", "federation-upstream", near.vhost, "up")["value"] == value
    assert_like(near.api.read("definitions", near.vhost)["parameters"], [{"name": "up", "value": value}])


@pytest.mark.parametrize(
    ("component", "value", "mentioning"),
    [
        ("federation-upstream", {}, "uri"),
        ("federation-upstream", {"uri": "http://127.0.0.1:1"}, "URI"),
        ("federation-upstream", {"uri": URI, "max-hop": 1}, "max-hop"),
        ("federation-upstream", {"uri": URI, "max-hops": "two"}, "max-hops"),
        ("federation-upstream", {"uri": URI, "ack-mode": "never"}, "ack-mode"),
        ("federation-upstream", {"uri": URI, "queue-type": "stream"}, "queue-type"),
        ("federation-upstream", {"uri": URI, "trust-user-id": 1}, "trust-user-id"),
        ("federation-upstream-set", [{"exchange": "x"}], "upstream"),
        ("federation-upstream-set", [{"upstream": "up", "uri": URI}], "uri"),
    ],
)
def test_a_wrong_parameter_is_refused(near, component, value, mentioning):
    response = near.api.put("parameters", component, near.vhost, "up", json={"value": value})
    assert_error(response, 400, mentioning)


@pytest.mark.parametrize(
    "definition",
    [
        {"federation-upstream": 1},
        {"federation-upstream-pattern": "("},
        {"federation-upstream": "up", "federation-upstream-set": "all"},
    ],
)
def test_a_wrong_policy_is_refused(near, definition):
    policy = {"pattern": "^x$", "definition": definition}
    assert_error(near.api.put("policies", near.vhost, "p", json=policy), 400)


def test_imported_definitions_start_a_link(near, far):
    definitions = {
        "parameters": [{"component": "federation-upstream", "name": "up", "value": {"uri": far.uri()}}],
        "policies": [
            {
                "name": "p",
                "pattern": "^x$",
                "apply-to": "exchanges",
                "priority": 0,
                "definition": {"federation-upstream": "up"},
            }
        ],
        "exchanges": [
            {"name": "x", "type": "direct", "durable": True, "auto_delete": False, "arguments": {}}
        ],
    }
    assert near.api.post("definitions", near.vhost, json=definitions).ok
    await_running(near)


def test_the_status_of_a_link(near, far, status):
    expected = {"type": "exchange", "vhost": near.vhost, "exchange": "x", "upstream_exchange": "x"}
    expected["uri"] = f"amqp://{far.broker.host}:{far.broker.port}/{far.vhost}"
    assert_like(status, expected)
    assert status["node"] in [node["name"] for node in near.api.read("nodes")]
    assert status["timestamp"]
    assert status["id"] in [it["id"] for it in near.api.read("federation-links")]
    assert near.api.read("federation-links", near.vhost, "state", "down") == []
    assert near.api.get("federation-links", "missing").status_code == 404


def test_a_refused_login_shows_without_its_password(near, far):
    subscribe(near)
    set_upstream(near, far.uri(User("nobody", "s3cret")))
    federate(near, "^x$", "exchanges")
    (down,) = eventually(
        lambda: near.api.read("federation-links", near.vhost, "state", "down"), [{"status": "error"}]
    )
    assert "ACCESS_REFUSED" in down["error"]
    assert "s3cret" not in json.dumps(down)


def test_links_need_the_monitoring_tag(near, make_user):
    api = Api(near.broker, make_user(near.vhost, tags="policymaker"))
    assert api.get("federation-links").status_code == 401


@pytest.mark.parametrize("by", ["http", "ctl"])
def test_a_restart_makes_a_new_connection(near, far, status, by):
    eventually(lambda: bool(connections(far)), True)
    before = connections(far)
    if by == "http":
        path = ("federation-links", "vhost", near.vhost)
        assert near.api.delete(*path, "unknown", status["node"], "restart").status_code == 404
        assert near.api.delete(*path, status["id"], status["node"], "restart").status_code == 204
    else:
        assert near.broker.ctl("restart_federation_link", "unknown").returncode != 0
        ctl(near.broker, "restart_federation_link", status["id"])
    eventually(lambda: bool(now := connections(far)) and not now & before, True)
    assert [it["id"] for it in await_running(near)] == [status["id"]]
    await_bindings(far, "k")


def test_ctl_lists_the_links(near, status):
    def listed(*flags):
        output = ctl(near.broker, "federation_status", "--formatter", "json", *flags)
        return [it for it in json.loads(output) if it["vhost"] == near.vhost]

    assert_like(listed(), [{key: status[key] for key in ("id", "exchange", "upstream", "status", "uri")}])
    assert listed("--only-down") == []
    assert len(links(near)) == 1
