"""What RabbitMQ's Cluster Operator makes of a RabbitmqCluster, as far as a pod can notice it.

It follows `internal/resource` of rabbitmq/cluster-operator at commit 06cda8e, with `delayStartSeconds: 0`.
"""

import chart

USER, PASSWORD = "default_user_x-Y_z", "s3cr-et_"
GRACE = 604800
PLUGINS = ["rabbitmq_peer_discovery_k8s", "rabbitmq_prometheus", "rabbitmq_management"]
PORTS = {"amqp": 5672, "amqps": 5671, "management": 15672, "management-tls": 15671, "prometheus-tls": 15691}
SET_UP = (
    "cp /tmp/erlang-cookie-secret/.erlang.cookie /var/lib/rabbitmq/.erlang.cookie"
    " && chmod 600 /var/lib/rabbitmq/.erlang.cookie ;"
    " cp /tmp/rabbitmq-plugins/enabled_plugins /operator/enabled_plugins ;"
    " echo '[default]' > /var/lib/rabbitmq/.rabbitmqadmin.conf"
    " && sed -e 's/default_user/username/' -e 's/default_pass/password/' /tmp/default_user.conf"
    " >> /var/lib/rabbitmq/.rabbitmqadmin.conf && chmod 600 /var/lib/rabbitmq/.rabbitmqadmin.conf ; sleep 0"
)
BEFORE_STOP = (
    'if [ ! -z "$(cat /etc/pod-info/skipPreStopChecks)" ]; then exit 0; fi;'
    f" rabbitmq-upgrade await_online_quorum_plus_one -t {GRACE}"
    f" && rabbitmq-upgrade await_online_synchronized_mirror -t {GRACE} || true && rabbitmq-upgrade drain -t {GRACE}"
)
OLDER_STARTUP_PROBE = (
    """[[ "true" == "$(rabbitmqctl eval 'rabbit_nodes:reached_target_cluster_size().')" ]]"""
)


def defaults(replicas):
    return f"""log.console = true
queue_master_locator = min-masters
disk_free_limit.absolute = 2GB
cluster_partition_handling = pause_minority
cluster_formation.peer_discovery_backend = rabbit_peer_discovery_k8s
cluster_formation.k8s.host = kubernetes.default
cluster_formation.k8s.address_type = hostname
cluster_formation.target_cluster_size_hint = {replicas}
cluster_name = hello
auth_mechanisms.1 = PLAIN
auth_mechanisms.2 = AMQPLAIN
"""


def tls_only():
    """For `tls.caSecretName` and `tls.disableNonTLSListeners`."""
    lines = ["listeners.ssl.default = 5671", "management.ssl.port = 15671", "prometheus.ssl.port = 15691"]
    for prefix in ("ssl_options", "management.ssl", "prometheus.ssl"):
        files = {"certfile": "tls.crt", "keyfile": "tls.key", "cacertfile": "ca.crt"}
        lines += [f"{prefix}.{key} = /etc/rabbitmq-tls/{name}" for key, name in files.items()]
    return [*lines, "listeners.tcp = none", "ssl_options.verify = verify_peer"]


def mounts(*rows):
    return [dict(zip(("name", "mountPath", "subPath"), row, strict=False)) for row in rows]


def pod_spec(has_tls):
    shared = (
        ("rabbitmq-erlang-cookie", "/var/lib/rabbitmq/"),
        ("persistence", "/var/lib/rabbitmq/mnesia/"),
        ("rabbitmq-plugins", "/operator"),
    )
    set_up = {
        "name": "setup-container",
        "command": ["sh", "-c", SET_UP],
        "securityContext": {"readOnlyRootFilesystem": True},
        "volumeMounts": mounts(
            *shared,
            ("plugins-conf", "/tmp/rabbitmq-plugins/"),
            ("erlang-cookie-secret", "/tmp/erlang-cookie-secret/"),
            ("rabbitmq-confd", "/tmp/default_user.conf", "default_user.conf"),
        ),
    }
    started = {
        "path": "/api/health/checks/reached-target-cluster-size",
        "port": "management-tls" if has_tls else "management",
        "scheme": "HTTPS" if has_tls else "HTTP",
    }
    broker = {
        "name": "rabbitmq",
        "securityContext": {"readOnlyRootFilesystem": True},
        "env": [
            {"name": "MY_POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}},
            {"name": "MY_POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
            {"name": "K8S_SERVICE_NAME", "value": "hello-nodes"},
            {"name": "RABBITMQ_ENABLED_PLUGINS_FILE", "value": "/operator/enabled_plugins"},
            {"name": "RABBITMQ_USE_LONGNAME", "value": "true"},
            {
                "name": "RABBITMQ_NODENAME",
                "value": "rabbit@$(MY_POD_NAME).$(K8S_SERVICE_NAME).$(MY_POD_NAMESPACE)",
            },
            {"name": "K8S_HOSTNAME_SUFFIX", "value": ".$(K8S_SERVICE_NAME).$(MY_POD_NAMESPACE)"},
        ],
        "ports": [{"name": name, "containerPort": port} for name, port in PORTS.items()],
        "startupProbe": {"httpGet": started},
        "readinessProbe": {"tcpSocket": {"port": "amqps" if has_tls else "amqp"}},
        "lifecycle": {"preStop": {"exec": {"command": ["/bin/bash", "-c", BEFORE_STOP]}}},
        "volumeMounts": mounts(
            *shared,
            ("rabbitmq-confd", "/etc/rabbitmq/conf.d/10-operatorDefaults.conf", "operatorDefaults.conf"),
            ("rabbitmq-confd", "/etc/rabbitmq/conf.d/11-default_user.conf", "default_user.conf"),
            (
                "rabbitmq-confd",
                "/etc/rabbitmq/conf.d/90-userDefinedConfiguration.conf",
                "userDefinedConfiguration.conf",
            ),
            ("pod-info", "/etc/pod-info/"),
            *[("rabbitmq-tls", "/etc/rabbitmq-tls/")] * has_tls,
        ),
    }
    configuration = [{"configMap": {"name": "hello-server-conf"}}, {"secret": {"name": "hello-default-user"}}]
    return {
        "securityContext": {"runAsUser": 999, "fsGroup": 0},
        "initContainers": [set_up],
        "containers": [broker],
        "volumes": [
            {"name": "plugins-conf", "configMap": {"name": "hello-plugins-conf"}},
            {"name": "rabbitmq-confd", "projected": {"sources": configuration}},
            {"name": "rabbitmq-erlang-cookie", "emptyDir": {}},
            {"name": "erlang-cookie-secret", "secret": {"secretName": "hello-erlang-cookie"}},
            {"name": "rabbitmq-plugins", "emptyDir": {}},
            {"name": "pod-info", "downwardAPI": {"items": [{"path": "skipPreStopChecks"}]}},
            *[{"name": "rabbitmq-tls", "secret": {"secretName": "tls"}}] * has_tls,
        ],
    }


def manifests(replicas, has_tls=False, additional_config=""):
    def named(kind, name, **fields):
        return {"kind": kind, "metadata": {"name": name, "namespace": "shop"}, **fields}

    lines = [*tls_only() * has_tls, additional_config, "total_memory_available_override_value = 1717986919"]
    files = {"operatorDefaults.conf": defaults(replicas), "userDefinedConfiguration.conf": "\n".join(lines)}
    pods = {
        "replicas": replicas,
        "serviceName": "hello-nodes",
        "podManagementPolicy": "Parallel",
        "template": {"spec": pod_spec(has_tls)},
        "volumeClaimTemplates": [{"metadata": {"name": "persistence"}}],
    }
    return [
        named("StatefulSet", "hello-server", spec=pods),
        named("Service", "hello-nodes", spec={"publishNotReadyAddresses": True}),
        named("ConfigMap", "hello-server-conf", data=files),
        named("ConfigMap", "hello-plugins-conf", data={"enabled_plugins": f"[{','.join(PLUGINS)}]."}),
        chart.secret("hello-erlang-cookie", **{".erlang.cookie": "Zm9yLXRoZXNlLXRlc3RzLW9ubHktLS0t"}),
        chart.secret(
            "hello-default-user",
            **{"default_user.conf": f"default_user = {USER}\ndefault_pass = {PASSWORD}\n"},
        ),
    ]
