"""What a kubelet does with one pod: its volumes, environment, containers, probes and hook before a stop.

A container is a process in the pod's namespaces, as a user without privileges, in a read-only root. Probes run when a
test asks for their result, and not on a timer.
"""

import base64
import http.client
import re
import socket
import ssl
import subprocess

import image


class Pod:
    def __init__(self, name, owner, folder):
        """`owner` is its StatefulSet, and `folder` takes what is lost with the pod."""
        self.name, self.owner, self.folder = name, owner, folder
        self.template = owner.spec["template"]
        self.spec = self.template["spec"]
        assert self.spec["securityContext"]["runAsUser"] == image.USER
        (self.container,) = self.spec["containers"]
        self.holder, self.address = owner.network.attach(name)
        self.has_started = False
        self.volumes = {volume["name"]: self._volume(volume) for volume in self.spec["volumes"]}
        for claim in owner.spec["volumeClaimTemplates"]:
            self.volumes[claim["metadata"]["name"]] = self._claim()
        for container in self.spec.get("initContainers", []):
            subprocess.run(self._unpack(container) + container["command"], check=True)
        self.enter = self._unpack(self.container)
        with open(folder / "log", "wb") as log:
            self.process = subprocess.Popen(self.enter + image.COMMAND, stdout=log, stderr=log)

    def _claim(self):
        folder = self.owner.claim(self.name)
        folder.mkdir(exist_ok=True)
        if self.spec["securityContext"].get("fsGroupChangePolicy") != "OnRootMismatch":
            image.run("chmod", "-R", "g+rwX", folder)
        return folder

    def _files(self, source):
        if "configMap" in source:
            return self.owner.find("ConfigMap", source["configMap"]["name"])["data"]
        if "secret" in source:
            secret = self.owner.find("Secret", source["secret"].get("secretName") or source["secret"]["name"])
            return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
        if "projected" in source:
            return {
                name: text
                for part in source["projected"]["sources"]
                for name, text in self._files(part).items()
            }
        if "downwardAPI" in source:
            return {item["path"]: "" for item in source["downwardAPI"]["items"]}
        assert "emptyDir" in source, source
        return {}

    def _volume(self, volume):
        folder = self.folder / "volumes" / volume["name"]
        folder.mkdir(parents=True)
        for name, text in self._files(volume).items():
            (folder / name).write_text(text)
        return folder

    def _environment(self, container):
        fields = {"metadata.name": self.name, "metadata.namespace": self.owner.namespace}
        variables = dict(image.ENVIRONMENT)
        for variable in container.get("env", []):
            match variable:
                case {"valueFrom": {"fieldRef": {"fieldPath": path}}}:
                    value = fields[path]
                case {"valueFrom": {"secretKeyRef": reference}}:
                    value = self._files({"secret": reference})[reference["key"]]
                case _:
                    value = re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], variable["value"])
            variables[variable["name"]] = value
        return [f"{name}={value}" for name, value in variables.items()]

    def _unpack(self, container):
        """Returns the words that run a command in the container."""
        root = self.folder / container["name"]
        image.unpack(root, self.owner.binary, self.owner.network.folder)
        writable = {volume["name"] for volume in self.spec["volumes"] if "emptyDir" in volume}
        writable |= {claim["metadata"]["name"] for claim in self.owner.spec["volumeClaimTemplates"]}
        for mount in container["volumeMounts"]:
            source = self.volumes[mount["name"]] / mount.get("subPath", "")
            image.bind(source, root / mount["mountPath"].lstrip("/"), mount["name"] not in writable)
        assert container["securityContext"]["readOnlyRootFilesystem"]
        image.seal(root)
        return [
            *("nsenter", f"--target={self.holder.pid}", "--net", "--uts"),
            *("unshare", f"--map-user={image.USER}", f"--map-group={image.USER}", f"--root={root}", "--wd=/"),
            *("/usr/bin/env", "--ignore-environment", *self._environment(container)),
        ]

    def run(self, *command, timeout=120):
        return subprocess.run(self.enter + list(command), capture_output=True, text=True, timeout=timeout)

    def says(self, line):
        """The output of a shell command that must succeed."""
        result = self.run("sh", "-c", line)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def log(self):
        return (self.folder / "log").read_text()

    def port(self, name):
        return next(port["containerPort"] for port in self.container["ports"] if port["name"] == name)

    def get(self, port, path, secure=False):
        """The status and the text of a page. Like a kubelet, it does not check the certificate."""
        place = {"host": self.address, "port": self.port(port), "timeout": 20}
        if secure:
            connection = http.client.HTTPSConnection(**place, context=ssl._create_unverified_context())
        else:
            connection = http.client.HTTPConnection(**place)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()
        finally:
            connection.close()

    def passes(self, probe):
        try:
            match self.container[probe]:
                case {"exec": {"command": command}}:
                    return self.run(*command).returncode == 0
                case {"httpGet": {"port": port, "path": path, "scheme": scheme}}:
                    return self.get(port, path, scheme == "HTTPS")[0] == 200
                case {"tcpSocket": {"port": port}}:
                    socket.create_connection((self.address, self.port(port)), 5).close()
                    return True
        except OSError:
            return False

    def is_ready(self):
        assert self.process.poll() is None, self.log()
        self.has_started = self.has_started or self.passes("startupProbe")
        return self.has_started and self.passes("readinessProbe")

    def stop(self):
        """As `kubectl delete`. Neither the hook nor the broker may fail."""
        try:
            hook = self.run(*self.container["lifecycle"]["preStop"]["exec"]["command"])
            assert hook.returncode == 0 and "still needs this node" not in hook.stderr, hook.stderr
            self.process.terminate()
            assert self.process.wait() == 0, self.log()
        finally:
            self.kill()

    def kill(self):
        """As the loss of its machine: nothing answers at its address from then on."""
        self.owner.network.withdraw(self.address)
        subprocess.run(
            ["nsenter", f"--target={self.holder.pid}", "--net", "ip", "link", "delete", "eth0"], check=True
        )
        for process in (self.process, self.holder):
            process.kill()
            process.communicate()
