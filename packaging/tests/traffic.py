"""Clients of a StatefulSet's service."""

import random
import ssl
import threading
import time
from contextlib import suppress

import pika
from network import wait_until


class Clients:
    def __init__(self, pods, user, password, certificates=None):
        """With the folder `certificates`, they use TLS, and show a certificate if they are asked for one."""
        self.pods, self.login, self.certificates = pods, pika.PlainCredentials(user, password), certificates

    def connect(self, pod):
        port, tls = 5672, None
        if self.certificates:
            context = ssl.create_default_context(cafile=self.certificates / "ca.pem")
            context.load_cert_chain(self.certificates / "client.pem", self.certificates / "client.key")
            port, tls = 5671, pika.SSLOptions(context, "localhost")
        settings = pika.ConnectionParameters(
            pod.address, port, "/", self.login, ssl_options=tls, heartbeat=10
        )
        channel = pika.BlockingConnection(settings).channel()
        channel.confirm_delivery()
        channel.queue_declare("payments", durable=True)
        return channel

    def await_connection(self, pod):
        """A node that is just finding its new leader may still close a connection with 320."""

        def attempt():
            with suppress(pika.exceptions.AMQPConnectionError):
                return self.connect(pod)

        return wait_until(attempt, "a connection")

    def send(self, pod, count):
        channel = self.await_connection(pod)
        for number in range(count):
            channel.basic_publish("", "payments", str(number), pika.BasicProperties(delivery_mode=2))
        channel.connection.close()

    def depth(self, pod):
        channel = self.await_connection(pod)
        count = channel.queue_declare("payments", passive=True).method.message_count
        channel.connection.close()
        return count


class Traffic:
    """A publisher and a consumer, which reconnect to any pod. Each confirmed message must arrive."""

    def __init__(self, clients):
        self.clients, self.confirmed, self.received, self.closures = clients, 0, set(), []
        self.threads = {work: threading.Thread(target=self._repeat, args=[work], daemon=True)
                        for work in (self._publish, self._consume)}  # fmt: skip

    def __enter__(self):
        for thread in list(self.threads.values()):
            thread.start()
        self.await_progress()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.await_progress()
                self.threads.pop(self._publish).join()
                wait_until(lambda: self.received.issuperset(range(self.confirmed)), "every confirmed message")
                self.threads.pop(self._consume).join()
        finally:
            self.threads.clear()

    def await_progress(self):
        target = self.confirmed + 20
        wait_until(lambda: self.confirmed >= target and target in self.received, "traffic")

    def _repeat(self, work):
        while work in self.threads:
            try:
                channel = self.clients.connect(random.choice(list(self.clients.pods.pods.values())))
                while work in self.threads:
                    work(channel)
                channel.connection.close()
            except pika.exceptions.ConnectionClosedByBroker as closure:
                self.closures.append((closure.reply_code, closure.reply_text))
            except (
                pika.exceptions.AMQPError,
                pika.adapters.utils.connection_workflow.AMQPConnectorException,
                OSError,
            ):
                time.sleep(0.1)

    def _publish(self, channel):
        channel.basic_publish(
            "", "payments", str(self.confirmed), pika.BasicProperties(delivery_mode=2), mandatory=True
        )
        self.confirmed += 1
        time.sleep(0.03)

    def _consume(self, channel):
        method, _, body = next(channel.consume("payments", inactivity_timeout=0.2))
        if method:
            self.received.add(int(body))
            channel.basic_ack(method.delivery_tag)
