"""The routes and fields that monitoring agents and maintenance scripts use."""

from operating import Api, User, assert_like, eventually, fill, hold, names


def test_node_has_a_page_for_its_memory(api):
    for node in names(api.read("nodes")):
        assert api.read("nodes", node, "memory")["memory"]["total"]["rss"] > 0
        assert api.read("nodes", node, "memory", "relative")["memory"]["total"] == 100


def test_overview_counts_reads_and_writes_of_the_disk(api, ch):
    ch.queue_declare("q", durable=True)
    fill(ch, "q", "one", delivery_mode=2)
    eventually(lambda: {"disk_reads", "disk_writes_details"} <= set(api.read("overview")["message_stats"]), True)
    eventually(lambda: api.read("overview")["message_stats"]["disk_writes"] > 0, True)


def test_node_is_checked_by_its_name(api):
    for node in names(api.read("nodes")):
        assert api.read("healthchecks", "node", node) == {"status": "ok"}


def test_failed_logins_are_counted(api, broker):
    def failures():
        attempts = api.read("auth", "attempts", api.read("overview")["node"])
        return sum(each["auth_attempts_failed"] for each in attempts if each["protocol"] == "http")

    before = failures()
    assert Api(broker, User("guest", "wrong")).get("whoami").status_code == 401
    assert failures() == before + 1


def test_hash_from_the_api_makes_a_working_password(api, broker, unused):
    user = User(unused("users"), "s3cret")
    hashed = api.read("auth", "hash_password", user.password)["ok"]
    api.write("users", user.name, json={"password_hash": hashed, "tags": "management"})
    assert Api(broker, user).read("whoami")["name"] == user.name


def test_maintenance_requests_succeed(api, vhost):
    assert api.post("rebalance", "queues", json={}).status_code == 204
    assert api.post("vhosts", vhost, "start", api.read("overview")["node"], json={}).status_code == 204
    assert api.put("feature-flags", "khepri_db", "enable", json={}).status_code == 204


def test_older_and_smaller_pages_answer(api, broker, vhost):
    assert vhost in names(api.read("all-configuration")["vhosts"])
    assert_like(Api(broker, None).read("auth"), {"oauth_enabled": False})


def test_keda_finds_queues_by_a_pattern_with_their_depths_and_rates(api, vhost, ch):
    for queue in ("work.1", "work.2", "other"):
        ch.queue_declare(queue, durable=True)
        fill(ch, queue, "one", "two")
    ch.basic_get("work.1", auto_ack=True)
    query = {"page": 1, "use_regex": "true", "pagination": "false", "name": r"^work\.", "page_size": 100}
    items = [{"name": "work.1", "messages": 1, "messages_ready": 1}, {"name": "work.2", "messages": 2}]
    eventually(lambda: api.read("queues", vhost, **query), {"items": items, "page_count": 1})
    figures = lambda: api.read("queues", vhost, "work.1").get("message_stats", {})  # noqa: E731
    eventually(figures, {"publish": 2, "deliver_get": 1})
    assert min(figures()["publish_details"]["rate"], figures()["deliver_get_details"]["rate"]) >= 0


def test_opentelemetry_gets_whole_numbers(api, vhost, ch):
    ch.queue_declare("q", durable=True)
    fill(ch, "q", "one", "two")
    ch.basic_ack(hold(ch, "q", 2)[0].delivery_tag)
    counts = {"consumers": 1, "messages_ready": 0, "messages_unacknowledged": 1}
    expected = [counts | {"message_stats": {"publish": 2, "deliver": 2, "ack": 1}}]
    (queue,) = eventually(lambda: [it for it in api.read("queues") if it["vhost"] == vhost], expected)
    (node,) = (node for node in api.read("nodes") if node["name"] == queue["node"])
    for field in ("mem_used", "mem_limit", "disk_free", "disk_free_limit", "fd_used", "fd_total", "uptime"):
        assert type(node[field]) is int, field
