"""What Kubernetes' controller does with a StatefulSet, a step at a time."""

import itertools
import json

from network import wait_until
from pod import Pod


class StatefulSet:
    def __init__(self, objects, binary, network, folder):
        self.binary, self.network, self.folder = binary, network, folder
        self.pods, self.serial = {}, itertools.count()
        self.apply(objects)

    def apply(self, objects):
        """Pods that run keep their files and environment."""
        self.objects = objects
        (found,) = (each for each in objects if each["kind"] == "StatefulSet")
        self.name, self.namespace, self.spec = (
            found["metadata"]["name"],
            found["metadata"]["namespace"],
            found["spec"],
        )
        # Pods that are not ready have names only then.
        assert self.find("Service", self.spec["serviceName"])["spec"]["publishNotReadyAddresses"]

    def find(self, kind, name):
        return next(each for each in self.objects if (each["kind"], each["metadata"]["name"]) == (kind, name))

    def claim(self, pod):
        return self.folder / f"claim-{pod}"

    def __getitem__(self, ordinal):
        return self.pods[ordinal]

    def create(self, ordinal, publish=True):
        folder = self.folder / f"pod-{ordinal}-{next(self.serial)}"
        self.pods[ordinal] = Pod(f"{self.name}-{ordinal}", self, folder)
        if publish:
            self.publish(ordinal)
        return self[ordinal]

    def publish(self, ordinal):
        service = f"{self.spec['serviceName']}.{self.namespace}"
        self.network.publish(self[ordinal].name, service, self[ordinal].address)

    def delete(self, ordinal):
        self.pods.pop(ordinal).stop()

    def lose(self, *ordinals):
        for ordinal in ordinals:
            self.pods.pop(ordinal).kill()

    def step(self):
        """Creates the pods that may be created now. Returns whether all are there and ready."""
        is_ordered, are_ready = self.spec["podManagementPolicy"] == "OrderedReady", True
        for ordinal in range(self.spec["replicas"]):
            if ordinal not in self.pods and (are_ready or not is_ordered):
                self.create(ordinal)
                are_ready = False
            are_ready = are_ready and self[ordinal].is_ready()
        return are_ready

    def settle(self):
        for ordinal in sorted(self.pods, reverse=True):
            if ordinal >= self.spec["replicas"]:
                self.delete(ordinal)
        wait_until(self.step, "all pods to be ready")

    def restart(self):
        """As `kubectl rollout restart`."""
        for ordinal in sorted(self.pods, reverse=True):
            self.delete(ordinal)
            self.settle()

    def cluster(self, ordinal=0):
        return json.loads(self[ordinal].says("rabbitmqctl cluster_status --formatter json"))

    def await_members(self, count):
        """All pods are in one cluster, which has no other member."""
        self[0].says(f"rabbitmqctl await_online_nodes {count} --timeout 90")
        members = lambda: {len(self.cluster(ordinal)["disk_nodes"]) for ordinal in self.pods}  # noqa: E731
        wait_until(lambda: members() == {count}, f"{count} members")
