"""rabbitmq.conf keys for those who run the management API and add virtual hosts."""

import json

import pytest
from operating import EVERYTHING, Api, User, assert_like, eventually, names

pytestmark = pytest.mark.slow
ORIGIN = "https://board.example"


def ready(broker):
    api = Api(broker)
    eventually(lambda: api.get("nodes").status_code, 200)
    return api


@pytest.fixture(scope="class")
def tuned(class_broker_with, tmp_path_factory):
    file = tmp_path_factory.mktemp("boot") / "definitions.json"
    passwords = {"guest": "guest", "ops": "first"}
    users = [{"name": user, "password": password, "tags": "administrator"} for user, password in passwords.items()]
    permissions = [{"user": "guest", "vhost": "/"} | EVERYTHING]
    file.write_text(json.dumps({"vhosts": [{"name": "/"}], "users": users, "permissions": permissions}))
    return class_broker_with(
        f"management.cors.allow_origins.1 = {ORIGIN}",
        "management.cors.max_age = 60",
        "management.http.max_body_size = 2000",
        "management.restrictions.operator_policy_changes.disabled = true",
        "credential_validator.validation_backend = rabbit_credential_validator_password_regexp",
        "credential_validator.regexp = ^[a-z0-9]{5,}$",
        "vhost_max = 6",
        "default_limits.vhosts.1.pattern = ^team",
        "default_limits.vhosts.1.max_queues = 7",
        "default_policies.operator.brief.vhost_pattern = ^test",
        "default_policies.operator.brief.queue_pattern = ^tmp",
        "default_policies.operator.brief.message_ttl = 1h30m",
        "default_users.watcher.vhost_pattern = ^watched",
        "default_users.watcher.password = s3cret",
        "default_users.watcher.tags = monitoring",
        "default_users.watcher.write = ^$",
        "definitions.import_backend = local_filesystem",
        f"definitions.local.path = {file}",
        "definitions.skip_if_unchanged = true",
    )


class TestKeysForOperators:
    @pytest.fixture
    def api(self, tuned):
        api = ready(tuned)
        yield api
        for vhost in set(names(api.read("vhosts"))) - {"/"}:
            api.delete("vhosts", vhost)

    def test_only_a_listed_origin_passes_the_preflight(self, tuned, api):
        def preflight(origin):
            asking = {"Access-Control-Request-Method": "GET", "Access-Control-Request-Headers": "authorization"}
            return Api(tuned, None).request("OPTIONS", "queues", headers=asking | {"Origin": origin})

        answer = preflight(ORIGIN)
        assert answer.ok
        assert answer.headers["Access-Control-Allow-Origin"] == ORIGIN
        assert answer.headers["Access-Control-Allow-Headers"] == "authorization"
        assert "Access-Control-Allow-Origin" not in preflight("https://other.example").headers

    def test_a_body_over_the_limit_is_refused(self, api):
        assert api.put("vhosts", "wordy", json={"description": "x" * 3000}).status_code in (400, 413)
        assert not api.exists("vhosts", "wordy")

    def test_operator_policies_cannot_be_changed(self, api):
        policy = {"pattern": "", "definition": {"max-length": 1}}
        assert api.put("operator-policies", "/", "short", json=policy).status_code == 405
        assert api.put("policies", "/", "short", json=policy).status_code == 201

    def test_a_new_password_must_keep_the_rule(self, api):
        for password, status in (("abc", 400), ("abcdef", 201)):
            assert api.put("users", "ann", json={"password": password, "tags": ""}).status_code == status

    def test_virtual_hosts_are_limited(self, api):
        assert [api.put("vhosts", f"v{number}", json={}).ok for number in range(6)] == [True] * 5 + [False]

    def test_a_new_vhost_gets_the_default_limits(self, api):
        for vhost, limits in (("team-a", [{"max-queues": 7}]), ("other", [])):
            api.write("vhosts", vhost)
            assert [limit["value"] for limit in api.read("vhost-limits", vhost)] == limits

    def test_a_new_vhost_gets_the_default_policies(self, api):
        api.write("vhosts", "test-a")
        policy = {"name": "brief", "pattern": "^tmp", "apply-to": "all", "definition": {"message-ttl": 5_400_000}}
        assert_like(api.read("operator-policies"), [policy | {"vhost": "test-a"}])

    def test_a_new_vhost_gets_the_default_users(self, tuned, api):
        assert not api.exists("users", "watcher")
        api.write("vhosts", "watched")
        assert Api(tuned, User("watcher", "s3cret")).read("whoami")["tags"] == ["monitoring"]
        assert_like(api.read("users", "watcher", "permissions"), [EVERYTHING | {"vhost": "watched", "write": "^$"}])

    def test_unchanged_definitions_do_not_undo_a_new_password(self, tuned, api):
        api.write("users", "ops", json={"password": "second", "tags": "administrator"})
        tuned.restart()
        ready(tuned)
        statuses = [Api(tuned, User("ops", password)).get("whoami").status_code for password in ("first", "second")]
        assert statuses == [401, 200]
