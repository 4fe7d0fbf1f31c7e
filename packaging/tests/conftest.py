from pathlib import Path

import chart
import listeners
import pytest
from network import Network
from statefulset import StatefulSet


def pytest_addoption(parser):
    parser.addoption("--binary", required=True, type=Path)
    # Not pytest's own temporary folder, which it would clear while /usr is mounted in it.
    parser.addoption("--scratch", required=True, type=Path, help="an empty folder, which the caller removes")


@pytest.fixture(scope="session")
def network(request):
    return Network(request.config.option.scratch / "names")


@pytest.fixture
def deploy(request, network):
    """Makes a StatefulSet of manifests, and creates no pod yet. A failure shows the pods' logs."""
    folder, made = request.config.option.scratch / request.node.name, []

    def make(objects):
        folder.mkdir()
        made.append(StatefulSet(objects, request.config.option.binary, network, folder))
        return made[-1]

    yield make
    for pods in made:
        pods.lose(*pods.pods)
    for log in sorted(folder.glob("pod-*/log")):
        print(f"--- {log.parent.name}\n{log.read_text()[-3000:]}")


@pytest.fixture(scope="session")
def certificates(request):
    folder = request.config.option.scratch / "certificates"
    folder.mkdir()
    listeners.make_certificates(folder)
    return folder


@pytest.fixture
def tls_secret(certificates):
    files = {"tls.crt": "server.pem", "tls.key": "server.key", "ca.crt": "ca.pem"}
    return chart.secret("tls", **{key: (certificates / name).read_text() for key, name in files.items()})
