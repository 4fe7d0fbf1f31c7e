"""A cached backend that only checks passwords, beside the broker's own permissions. It is called over TLS, with GET."""

import pytest
from auth_server import AuthServer
from operating import Api, User, amqp_url, channel_error, ctl, refused_login


@pytest.fixture(scope="module")
def server(request, certificates):
    with AuthServer(request.config.option.port + 39, certificates) as server:
        yield server


@pytest.fixture(scope="module")
def broker(module_broker_with, server, certificates):
    files = {"cacertfile": "ca.pem", "certfile": "client.pem", "keyfile": "client.key"}
    return module_broker_with(
        "auth_backends.1.authn = cache",
        "auth_backends.1.authz = internal",
        "auth_backends.2 = rabbit_auth_backend_internal",
        "auth_cache.cached_backend = http",
        "auth_cache.cache_ttl = 600000",
        "auth_http.http_method = get",
        *server.settings(),
        *(f"auth_http.ssl_options.{key} = {certificates / file}" for key, file in files.items()),
        "auth_http.ssl_options.verify = verify_peer",
        "auth_http.ssl_options.sni = localhost",
    )


def test_the_server_checks_the_password_and_the_account_decides(broker, server, make_user, connect):
    account = server.add(name=make_user("/", configure="^own").name)
    channel = connect(amqp_url(broker, user=account.user)).channel()
    channel.queue_declare(f"own.{account.user.name}", exclusive=True)
    with channel_error(403):
        channel.queue_declare("other")
    assert {path for path, _ in account.calls} == {"user"}
    assert server.requests[-1][0] == "GET"


def test_the_tags_of_both_count(broker, server, make_user):
    account = server.add(name=make_user(tags="policymaker").name, tags="monitoring")
    assert sorted(Api(broker, account.user).read("whoami")["tags"]) == ["monitoring", "policymaker"]


def test_without_an_account_the_login_is_refused(broker, server, connect):
    with refused_login(403):
        connect(amqp_url(broker, user=server.add().user))


@pytest.mark.parametrize("answer", [False, (500, "")])
def test_a_refusal_or_a_failure_passes_to_the_next_backend(broker, server, make_user, connect, answer):
    internal = make_user("/")
    account = server.add(lambda *_: answer, name=internal.name, password=internal.password)
    assert connect(amqp_url(broker, user=internal)).is_open
    assert account.forms("user")


def test_the_account_has_its_limits(broker, api, server, make_user, connect):
    user = server.add(name=make_user("/").name).user
    api.write("user-limits", user.name, "max-connections", json={"value": 0})
    with refused_login(530):
        connect(amqp_url(broker, user=user))


def test_the_cache_answers_for_the_same_password_until_it_is_cleared(broker, server, make_user):
    account = server.add(name=make_user(tags="management").name)
    status = lambda user=account.user: Api(broker, user).get("whoami").status_code  # noqa: E731
    assert status() == 200
    account.rule = lambda *_: False
    assert (status(), status(User(account.user.name, "wrong"))) == (200, 401)
    ctl(broker, "clear_auth_backend_cache")
    assert status() == 401
    account.rule = lambda *_: True
    assert status() == 200


@pytest.mark.usefixtures("leveret_only")
def test_the_cache_serves_each_new_connection(broker, server, make_user, connect):
    account = server.add(name=make_user("/").name)
    for _ in range(3):
        connect(amqp_url(broker, user=account.user))
    assert len(account.calls) == 1
