"""Two brokers: links are defined on `broker`, and connect to `peer`. `--peer` makes that one of the other kind."""

import clusters
import pytest
from listeners import server_files
from operating import EVERYTHING, Api, eventually
from sites import Relay, Site

PLUGINS = (
    "rabbitmq_shovel",
    "rabbitmq_shovel_management",
    "rabbitmq_federation",
    "rabbitmq_federation_management",
    "rabbitmq_recent_history_exchange",
    "rabbitmq_sharding",
)


def run_broker(which, port, tls_port, through, cluster_name, certificates):
    """Its TLS listener asks for a client's certificate, and needs none."""
    config = (
        f"cluster_name = {cluster_name}",
        f"listeners.ssl.1 = 127.0.0.1:{tls_port}",
        *server_files("ssl_options", certificates),
        "ssl_options.verify = verify_peer",
        "ssl_options.fail_if_no_peer_cert = false",
        "collect_statistics_interval = 500",
    )
    instance = clusters.create_patient(which, port, through, config)
    instance.cluster_name = cluster_name
    instance.enable_plugins(*PLUGINS)
    with instance.running():
        eventually(lambda: Api(instance).get("nodes").status_code, 200)
        yield instance


@pytest.fixture(scope="session")
def broker(request, certificates):
    option = request.config.option
    yield from run_broker(
        option.broker, option.port + 4, option.port + 22, option.through, "near", certificates
    )


@pytest.fixture(scope="session")
def peer(request, certificates):
    """It is a cluster too with `--through`, unless `--peer` is given."""
    option = request.config.option
    which, through = (option.peer, None) if option.peer else (option.broker, option.through)
    yield from run_broker(which, option.port + 9, option.port + 23, through, "far", certificates)


@pytest.fixture
def make_site(name, certificates):
    """Makes a virtual host on a broker, and deletes it afterwards with its links."""
    made = []

    def make(broker):
        site = Site(broker, name("v"), certificates)
        site.api.write("vhosts", site.vhost)
        made.append(site)
        site.api.write("permissions", site.vhost, "guest", json=EVERYTHING)
        return site

    yield make
    for site in made:
        site.close()
        site.api.delete("vhosts", site.vhost)


@pytest.fixture
def near(make_site, broker):
    """A new virtual host on the broker under test."""
    return make_site(broker)


@pytest.fixture
def far(make_site, peer):
    """A new virtual host on the peer."""
    return make_site(peer)


@pytest.fixture
def relay(peer):
    """A way to the peer that can be cut: use `far.uri(port=relay.port)`."""
    relay = Relay(peer)
    yield relay
    relay.close()


@pytest.fixture
def both_leveret(broker, peer):
    if "rabbitmq" in (broker.name, peer.name):
        pytest.skip("only two Leverets do this")
