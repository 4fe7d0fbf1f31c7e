"""The chart's manifests, and what it does with what is installed already."""

import json
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import kubernetes_validate
import pytest
import yaml
from chart import CHART, helm, render
from image import CHECKOUT

EVERYTHING = {
    "replicas": 5,
    "podManagementPolicy": "OrderedReady",
    "podAntiAffinity": "preferred",
    "image": {"repository": "registry.example/leveret", "tag": "1", "pullSecrets": [{"name": "registry"}]},
    "auth": {"existingSecret": "mine"},
    "tls": {"secretName": "tls", "keepPlainPorts": True, "verifyClients": True},
    "protocols": ["mqtt", "stomp", "stream", "web_mqtt", "web_stomp", "web_amqp"],
    "config": "heartbeat = 10\nconsumer_timeout = 60000",
    "extraEnv": [{"name": "A", "value": "b"}],
    "extraVolumes": [{"name": "more", "emptyDir": {}}],
    "extraVolumeMounts": [{"name": "more", "mountPath": "/more"}],
    "persistence": {"storageClass": "fast"},
    "service": {
        "type": "LoadBalancer",
        "annotations": {"a": "b"},
        "loadBalancerSourceRanges": ["10.0.0.0/8"],
        "externalTrafficPolicy": "Local",
    },
    "nodeSelector": {"disk": "fast"},
    "tolerations": [{"operator": "Exists"}],
    "priorityClassName": "high",
    "podAnnotations": {"a": "b"},
    "podLabels": {"team": "pay"},
    "serviceAccountName": "mq",
}


def of_kind(kind, objects):
    return [each for each in objects if each["kind"] == kind]


@pytest.mark.parametrize(
    ("values", "version"), [({}, "1.28"), ({"replicas": 1}, "1.37"), (EVERYTHING, "1.37")]
)
def test_it_passes_the_linter_and_kubernetes_schemas(values, version):
    linted = helm("lint", "--strict", CHART, values=values)
    assert linted.returncode == 0, linted.stdout
    objects = render(**values)
    for each in objects:
        kubernetes_validate.validate(each, version, strict=True)
    assert len(of_kind("PodDisruptionBudget", objects)) == (values.get("replicas") != 1)
    # The schemas do not know these rules.
    template = of_kind("StatefulSet", objects)[0]["spec"]["template"]
    ports = {port["name"] for port in template["spec"]["containers"][0]["ports"]}
    assert all(len(name) <= 15 for name in ports)
    for service in of_kind("Service", objects):
        assert {port["targetPort"] for port in service["spec"]["ports"]} <= ports
        assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()


def test_it_has_the_version_of_the_broker():
    version = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"image": {}}, "set image.repository"),
        ({"image": {"repository": "r", "pullSecrets": ["login"]}}, "pullSecrets"),
        ({"replicas": 2}, "replicas"),
        ({"tls": {"secret": "misspelt"}}, "secret"),
        ({"tls": {"verifyClients": True}}, "needs tls.secretName"),
    ],
)
def test_wrong_values_are_refused(values, cause):
    result = helm("template", "mq", CHART, values=values)
    assert result.returncode == 1 and cause in result.stderr


@pytest.mark.parametrize("release", ["mq.prod", "1bank"])
def test_a_release_whose_services_kubernetes_would_refuse_is_refused(release):
    assert "a Service cannot be named" in helm("template", release, CHART, values={}).stderr


def test_the_image_can_be_pinned_and_no_label_of_the_selector_replaced():
    digest, labels = "sha256:" + "a" * 64, {"team": "pay", "app.kubernetes.io/name": "other"}
    objects = render(image={"repository": "r", "tag": "1", "digest": digest}, podLabels=labels)
    pod = of_kind("StatefulSet", objects)[0]["spec"]["template"]
    assert pod["spec"]["containers"][0]["image"] == f"r:1@{digest}"
    assert [pod["metadata"]["labels"][name] for name in labels] == ["pay", "leveret"]


def test_pods_restart_for_a_new_setting_but_not_for_more_replicas():
    template = lambda **values: of_kind("StatefulSet", render(**values))[0]["spec"]["template"]  # noqa: E731
    assert template() == template(replicas=5) != template(config="heartbeat = 10")


@pytest.fixture
def installed(tmp_path):
    """The objects of a release, and the flags that have helm ask a stand-in for Kubernetes' API which holds them."""
    objects = render(replicas=5)
    groups = [{"groupVersion": f"{name}/v1", "version": "v1"} for name in ("apps", "policy")]
    pages = {
        "/version": {"major": "1", "minor": "33", "gitVersion": "v1.33.0"},
        "/api": {"versions": ["v1"]},
        "/apis": {
            "groups": [
                {"name": it["groupVersion"][:-3], "versions": [it], "preferredVersion": it} for it in groups
            ]
        },
    }
    for each in objects:
        version, plural = each["apiVersion"], each["kind"].lower() + "s"
        base = f"/apis/{version}" if "/" in version else f"/api/{version}"
        resources = pages.setdefault(base, {"groupVersion": version, "resources": []})["resources"]
        resources.append({"name": plural, "kind": each["kind"], "namespaced": True, "verbs": ["get"]})
        each["metadata"].setdefault("annotations", {}).update(
            {"meta.helm.sh/release-name": "mq", "meta.helm.sh/release-namespace": "shop"}
        )
        pages[f"{base}/namespaces/shop/{plural}/{each['metadata']['name']}"] = each

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = pages.get(self.path.partition("?")[0])
            self.send_response(200 if page else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(page).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "clusters": [{"name": "test", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "current-context": "test",
        }
        (tmp_path / "config").write_text(json.dumps(config))
        yield (
            objects,
            (f"--kubeconfig={tmp_path / 'config'}", "--dry-run=server", "--disable-openapi-validation"),
        )
        server.shutdown()


def test_an_upgrade_keeps_the_password_and_the_cookie(installed):
    objects, flags = installed
    before, after, elsewhere = (
        of_kind("Secret", it)[0]["data"] for it in (objects, render(*flags, replicas=5), render())
    )
    assert before == after
    assert not set(before.values()) & set(elsewhere.values())


def test_fewer_replicas_need_the_operators_word(installed):
    _, flags = installed
    assert "forget_cluster_node" in helm("template", "mq", CHART, *flags, values={}).stderr
    assert of_kind("StatefulSet", render(*flags, nodesAreForgotten=True))[0]["spec"]["replicas"] == 3
