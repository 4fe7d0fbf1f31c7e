"""Qpid JMS. The cases are in jms/Cases.java, and share one JVM."""

import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent / "jms"


@pytest.fixture(scope="module")
def run(broker, tmp_path_factory):
    built = tmp_path_factory.mktemp("jms")
    maven = [
        "mvn",
        "--batch-mode",
        "--quiet",
        "dependency:build-classpath",
        f"-Dmdep.outputFile={built}/jars",
    ]
    subprocess.run(maven, cwd=FOLDER, check=True)
    path = ["-cp", f"{built}:{(built / 'jars').read_text()}"]
    subprocess.run(["javac", *path, "-Xlint:all", "-Werror", "-d", built, FOLDER / "Cases.java"], check=True)
    command = ["java", "-XX:TieredStopAtLevel=1", *path, "Cases", f"amqp://{broker.host}:{broker.port}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as java:

        def run_case(case, queue):
            print(case, queue, file=java.stdin, flush=True)
            return java.stdout.readline().strip()

        yield run_case
        java.kill()


@pytest.mark.parametrize("case", ["bodies", "recover", "polling", "temporary-queue"])
def test_jms(run, queue, case):
    assert run(case, queue) == "ok"


@pytest.mark.usefixtures("leveret_only")
@pytest.mark.parametrize("case", ["topic", "transactions"])
def test_jms_beyond_rabbitmq(run, declare, case):
    assert run(case, declare(x_queue_type="quorum")) == "ok"
