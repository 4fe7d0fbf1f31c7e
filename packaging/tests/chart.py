"""Renders the chart."""

import base64
import json
import subprocess

import yaml
from image import CHECKOUT

CHART = CHECKOUT / "packaging/helm"


def helm(*words, values):
    values = {"image": {"repository": "registry.example/leveret"}} | values
    command = ["helm", *map(str, words), "--namespace", "shop", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(*flags, **values):
    result = helm("template", "mq", CHART, *flags, values=values)
    assert result.returncode == 0, result.stderr
    return [each for each in yaml.safe_load_all(result.stdout) if each]


def secret(name, **files):
    data = {key: base64.b64encode(text.encode()).decode() for key, text in files.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data}
