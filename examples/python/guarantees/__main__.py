"""Shows Leveret's end-to-end guarantees with pika, and fails if one does not hold."""

import os

import pika

from client import Client
from demonstrations import delay, duplicates, lease, order, receipts, retries, unroutable

BROKER = pika.URLParameters(os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/"))

with pika.Connection(BROKER) as connection:
    client = Client(connection)
    for demonstration in (unroutable, retries, duplicates, receipts, order, lease, delay):
        print(f"{demonstration.__name__:<11} {demonstration(client)}", flush=True)
    client.tidy_up()
