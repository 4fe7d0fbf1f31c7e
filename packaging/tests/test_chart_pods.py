"""The chart's pods, from their rendered manifests."""

import json
import shutil

import chart
from network import wait_until
from test_chart import EVERYTHING
from traffic import Clients, Traffic

ACCOUNT = chart.secret("account", password="a #'$(HOME)", cookie="0123456789abcdef")
# A busy machine must not pass for a fault.
PATIENCE = "cluster.election_timeout = 1000"


def manifests(config="", **values):
    return [
        ACCOUNT,
        *chart.render(auth={"existingSecret": "account"}, config=f"{PATIENCE}\n{config}", **values),
    ]


def clients(pods, certificates=None):
    return Clients(pods, "admin", "a #'$(HOME)", certificates)


def await_log(pod, words):
    wait_until(lambda: words in pod.log(), f"{pod.name} to log {words!r}")


def test_pods_that_start_together_restart_and_lose_a_volume_under_traffic(deploy, tls_secret, certificates):
    pods = deploy([tls_secret, *manifests(tls={"secretName": "tls"})])
    for ordinal in range(3):
        pods.create(ordinal, publish=ordinal != 2)
    await_log(
        pods[0], "mq-leveret-2.mq-leveret-nodes.shop.svc.cluster.local does not: its name does not resolve"
    )
    wait_until(lambda: pods[0].passes("livenessProbe"), "the pod to be alive")
    assert not pods[0].is_ready()
    pods.publish(2)
    pods.settle()

    with Traffic(clients(pods, certificates)) as traffic:
        pods.restart()
        assert any(code == 320 and "maintenance" in text for code, text in traffic.closures), traffic.closures
        traffic.await_progress()
        pods.lose(0)
        shutil.rmtree(pods.claim("mq-leveret-0"))
        # The cluster cannot do without another pod until the lost one is back, and has its copy.
        wait_until(
            lambda: pods.cluster(1)["leader"] and pods.cluster(1)["spare_voters"] == 0,
            "two nodes with a leader",
        )
        assert pods[1].run("rabbitmq-upgrade", "await_online_quorum_plus_one", "-t", "1").returncode == 75
        pods.settle()
        pods.await_members(3)
        pods[1].says("rabbitmq-upgrade await_online_quorum_plus_one -t 60")


def test_pods_that_start_in_order_never_wait_for_each_other_in_vain(deploy):
    pods = deploy(manifests(podManagementPolicy="OrderedReady"))
    pods.settle()
    pods.await_members(3)
    with Traffic(clients(pods)):
        pods.restart()
    depth = clients(pods).depth(pods[0])
    clients(pods).send(pods[2], 10)
    for lost in ([0, 1, 2], [1, 2]):
        pods.lose(*lost)
        if 0 in pods.pods:
            wait_until(lambda: not pods.cluster()["leader"], "the pod that is left to lose its leader")
        pods.settle()
        pods.await_members(3)
        assert clients(pods).depth(pods[1]) >= depth + 10


def test_one_pod_grows_to_three_and_four_and_shrinks_again(deploy):
    pods = deploy(manifests(replicas=1))
    pods.settle()
    clients(pods).send(pods[0], 10)
    # As `kubectl scale`, which leaves the configuration as it is.
    assert pods.create(1).process.wait() == 1
    assert "this is pod 1, but cluster_formation.target_cluster_size_hint = 1" in pods[1].log()
    pods.lose(1)

    pods.apply(manifests(replicas=3))
    assert not pods.step()
    await_log(pods[2], "the cluster forms once all listed nodes answer, and mq-leveret-0")
    pods.delete(0)
    pods.settle()
    pods.apply(manifests(replicas=4))
    pods.settle()
    pods.await_members(4)
    assert clients(pods).depth(pods[3]) == 10

    pods[0].says(
        "rabbitmqctl forget_cluster_node rabbit@mq-leveret-3.mq-leveret-nodes.shop.svc.cluster.local"
    )
    await_log(pods[3], "this node was removed")
    pods[3].says("rabbitmq-upgrade await_online_quorum_plus_one -t 20")
    pods.apply(manifests(replicas=3))
    pods.settle()
    pods.await_members(3)
    pods[0].says(
        "rabbitmqctl transfer_leadership leveret@mq-leveret-0.mq-leveret-nodes.shop.svc.cluster.local"
    )
    pods[0].says("rabbitmqctl stop_app && leveret detach")
    pods.apply(manifests(replicas=1))
    pods.lose(2, 1, 0)
    pods.settle()
    assert clients(pods).depth(pods[0]) == 10


def test_the_last_volume_can_start_the_cluster_again(deploy):
    pods = deploy(manifests())
    pods.settle()
    clients(pods).send(pods[2], 10)
    pods[2].says("rabbitmqctl await_online_nodes 3")
    wait_until(lambda: all(not node["lag_entries"] for node in pods.cluster()["nodes"]), "all copies")
    for ordinal in (0, 1):
        pods.lose(ordinal)
        shutil.rmtree(pods.claim(f"mq-leveret-{ordinal}"))
    pods.step()
    await_log(pods[0], "its cluster has no leader")
    pods[2].says("rabbitmqctl stop_app && leveret detach && rabbitmqctl start_app")
    pods.settle()
    assert clients(pods).depth(pods[0]) == 10


def test_a_pod_listens_on_exactly_the_ports_that_it_declares(deploy, tls_secret):
    pods = deploy(
        [tls_secret, *manifests(replicas=1, tls=EVERYTHING["tls"], protocols=EVERYTHING["protocols"])]
    )
    for tls in ({"secretName": "tls"}, {}, None):
        pods.settle()
        listeners = json.loads(pods[0].says("rabbitmq-diagnostics listeners --formatter json"))["listeners"]
        declared = {port["containerPort"] for port in pods[0].container["ports"] if port["name"] != "cluster"}
        assert {listener["port"] for listener in listeners} == declared
        assert "WARN" not in pods[0].log()
        pods.delete(0)
        pods.apply([tls_secret, *manifests(replicas=1, tls=tls or {}, protocols=EVERYTHING["protocols"])])


def test_pods_find_each_other_by_a_list_and_elect_a_leader_without_the_name_server(deploy, network):
    nodes = (f"nodes.{n} = rabbit@mq-leveret-{n}.mq-leveret-nodes.shop.svc.cluster.local" for n in range(3))
    config = "".join(f"cluster_formation.classic_config.{node}\n" for node in nodes)
    pods = deploy(manifests(config + "cluster_formation.peer_discovery_backend = classic_config"))
    pods.settle()
    for pod in pods.pods.values():
        network.withdraw(pod.address)
    (leader,) = (ordinal for ordinal in range(3) if pods[ordinal].name in pods.cluster()["leader"])
    pods.lose(leader)
    survivor = next(iter(pods.pods.values()))
    wait_until(survivor.is_ready, "a new leader")
    clients(pods).send(survivor, 1)


def test_pods_find_each_other_by_dns(deploy):
    name = "cluster_formation.dns.hostname = mq-leveret-nodes.shop.svc.cluster.local"
    pods = deploy(manifests(f"cluster_formation.peer_discovery_backend = dns\n{name}"))
    pods.create(0)
    pods.create(1)
    await_log(
        pods[0], "the cluster forms once DNS names 3 nodes, and mq-leveret-nodes.shop.svc.cluster.local has 2"
    )
    pods.settle()
    clients(pods).send(pods[1], 10)
    pods.delete(1)
    pods.lose(0)
    shutil.rmtree(pods.claim("mq-leveret-0"))
    pods.settle()
    pods.await_members(3)
    assert clients(pods).depth(pods[0]) == 10
