"""The routes and fields that monitoring agents and maintenance scripts use."""

from operating import Api, User, assert_like, eventually, fill, names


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
