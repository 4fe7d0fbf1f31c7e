"""What Leveret does as a provider changes or fails, and its own keys for that. Each case has its own broker."""

import hmac
import json
from contextlib import suppress

import pytest
from entrances import Refused, enter
from identity_provider import IdentityProvider, Key, encoded
from operating import Api, User, eventually


@pytest.fixture(autouse=True)
def single_leveret(request):
    if request.config.option.broker == "rabbitmq" or request.config.option.through:
        pytest.skip("this is about one node of Leveret")


@pytest.fixture
def provider(certificates, tmp_path):
    with IdentityProvider(certificates, tmp_path) as running:
        yield running


@pytest.fixture
def start(broker_with):
    def start_broker(*lines):
        return broker_with("auth_backends.1 = oauth2", "auth_oauth2.resource_server_id = rabbitmq", *lines)

    return start_broker


@pytest.fixture
def trusting(provider, certificates):
    return f"auth_oauth2.issuer = {provider.url}", f"auth_oauth2.https.cacertfile = {certificates / 'ca.pem'}"


def admits(broker, token):
    with suppress(Refused), enter("amqp", broker, User("ignored", token), None):
        return True
    return False


def test_a_withdrawn_key_is_dropped_by_the_timer(start, trusting, provider, tmp_path):
    broker, token = start(*trusting, "auth_oauth2.jwks_refresh_interval = 1"), provider.token()
    assert admits(broker, token)
    provider.keys = [Key(tmp_path, "second")]
    eventually(lambda: admits(broker, token), False)


@pytest.mark.parametrize(
    ("path", "answer", "cause"),
    [
        ("keys", (200, "<html>"), "no JSON object"),
        ("keys", (200, {"keys": "x" * (2 << 20)}), "longer than"),
        ("openid-configuration", (200, {"jwks_uri": "http://localhost/keys"}), "with https"),
    ],
    ids=["nonsense", "endless", "plain"],
)
def test_a_faulty_provider_is_named_and_tried_again(start, trusting, provider, path, answer, cause):
    provider.faults[path] = lambda: answer
    broker = start(*trusting)
    eventually(lambda: cause in broker.log(), True)
    provider.faults.clear()
    eventually(lambda: admits(broker, provider.token()), True)


def test_the_providers_certificate_is_checked(start, provider):
    broker = start(f"auth_oauth2.issuer = {provider.url}")
    assert not admits(broker, provider.token())
    assert provider.calls["openid-configuration"] == 0


def test_the_issuer_may_be_the_providers_own_name_or_a_listed_one(start, trusting, provider):
    reached_at = trusting[0].replace("localhost", "127.0.0.1")
    broker = start(reached_at, trusting[1], "auth_oauth2.accepted_issuers.1 = https://sts.example/tenant/")
    issuers = [provider.url, "https://sts.example/tenant/", "https://sts.example/other/"]
    assert [admits(broker, provider.token(iss=issuer)) for issuer in issuers] == [True, True, False]


def test_a_shared_secret_from_a_file_and_any_audience(start, provider, tmp_path):
    (file := tmp_path / "key.json").write_text(json.dumps({"kty": "oct", "k": encoded(b"s" * 32)}))
    broker = start(f"auth_oauth2.signing_keys.k = {file}", "auth_oauth2.verify_aud = false")
    signed = f"{encoded({'alg': 'HS256', 'kid': 'k'})}.{provider.token(aud='x').split('.')[1]}"
    tokens = [f"{signed}.{encoded(hmac.digest(it * 32, signed.encode(), 'sha256'))}" for it in (b"s", b"t")]
    assert [admits(broker, token) for token in tokens] == [True, False]


def test_a_file_without_a_public_key_stops_the_start(start, provider):
    with pytest.raises(RuntimeError, match="signing_keys.k: expected a public key"):
        start(f"auth_oauth2.signing_keys.k = {provider.keys[0].file}")


def test_basic_auth_can_be_turned_off(start, trusting, provider):
    broker = start(*trusting, "auth_backends.2 = internal", "management.disable_basic_auth = true")
    bearer = {"Authorization": f"Bearer {provider.token(scope='rabbitmq.tag:management')}"}
    assert Api(broker).get("whoami").status_code == 401
    assert (
        Api(broker, None).post("session", json={"username": "guest", "password": "guest"}).status_code == 403
    )
    assert Api(broker, None).get("whoami", headers=bearer).status_code == 200


def test_made_up_codes_count_as_failed_logins(start, trusting):
    anyone = Api(start(*trusting, "management.oauth_enabled = true", "management.oauth_client_id = ui"), None)
    begun = anyone.post(
        "oauth", "authorize", json={"resource_server": "rabbitmq", "console_url": "http://mq/"}
    )
    cookie = {"Cookie": begun.headers["Set-Cookie"].partition(";")[0]}

    def come_back():
        return anyone.post("oauth", "callback", json={"code": "a", "state": "b"}, headers=cookie).status_code

    assert come_back() == 403
    assert any(come_back() == 429 for _ in range(500))
