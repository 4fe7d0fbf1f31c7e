"""The pods of RabbitMQ's Cluster Operator, with Leveret's image."""

import re
import socket

import pytest
from cluster_operator import OLDER_STARTUP_PROBE, PASSWORD, PLUGINS, USER, manifests
from network import wait_until
from traffic import Clients, Traffic


def test_a_cluster_with_tls_forms_and_restarts_under_traffic(deploy, tls_secret, certificates):
    pods = deploy(
        [tls_secret, *manifests(3, has_tls=True, additional_config="cluster.election_timeout = 1000")]
    )
    first = pods.create(0)
    wait_until(
        lambda: first.passes("readinessProbe") and "Server startup complete" in first.log(), "the start"
    )
    assert re.search(r"started TLS \(SSL\) listener on (\[::]|0.0.0.0):5671", first.log())
    assert not first.is_ready()
    assert first.run("bash", "-c", OLDER_STARTUP_PROBE).returncode == 1
    pods.settle()
    assert first.run("bash", "-c", OLDER_STARTUP_PROBE).returncode == 0
    first.says("rabbitmqctl enable_feature_flag all")

    with Traffic(Clients(pods, USER, PASSWORD, certificates)):
        pods.restart()
        pods[0].says("rabbitmq-queues rebalance all")
    pages = "".join(pod.get("prometheus-tls", "/metrics", secure=True)[1] for pod in pods.pods.values())
    for series in ("term", "commit_index", "last_written_index"):
        assert len(re.findall(rf"^rabbitmq_raft_{series}\S* [1-9]", pages, re.M)) == 3
    assert len(re.findall(r"^rabbitmq_raft_snapshot_index\S* \d", pages, re.M)) == 3
    (latency,) = re.findall(r"^rabbitmq_raft_commit_latency_seconds\S* (\S+)", pages, re.M)
    assert float(latency) > 0

    # A pod that stays away must not keep another from starting.
    pods.lose(2, 1)
    wait_until(pods.create(1).is_ready, "the second pod")


def test_a_single_pod_takes_plugins_without_a_restart(deploy):
    pods = deploy(manifests(1))
    pods.settle()
    pod, required = pods[0], " ".join(PLUGINS)
    channel = Clients(pods, USER, PASSWORD).connect(pod)

    pod.says(f"rabbitmq-plugins set {required} rabbitmq_web_mqtt rabbitmq_shovel")
    for port in (1883, 15675):
        socket.create_connection((pod.address, port), 5).close()
    pod.says("rabbitmq-plugins disable rabbitmq_web_mqtt && rabbitmq-plugins enable rabbitmq_stomp")
    socket.create_connection((pod.address, 61613), 5).close()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((pod.address, 1883), 5)
    assert pod.run("sh", "-c", f"rabbitmq-plugins set {required} rabbitmq_top").returncode == 65
    assert pod.says("rabbitmq-plugins -q list -E -m").split() == sorted(
        [*PLUGINS, "rabbitmq_shovel", "rabbitmq_stomp"]
    )

    # It logs in with the file that the pod's first container has written.
    pod.says("rabbitmqadmin declare queue name=orders")
    channel.queue_declare("orders", passive=True)
    pods.restart()
    assert "orders" in pods[0].says("rabbitmqctl list_queues")
