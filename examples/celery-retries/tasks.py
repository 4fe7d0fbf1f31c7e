"""An ordinary Celery application. Nothing in it is particular to Leveret."""

from __future__ import annotations

import os
from typing import Any

from celery import Celery, Task

app = Celery("tasks", broker=os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/"))
app.conf.update(
    task_default_queue="example.celery",
    broker_transport_options={"confirm_publish": True},
    task_acks_late=True,
    task_acks_on_failure=False,
)


@app.task(bind=True, max_retries=2)
def charge(self: Task[Any, Any], failures: int) -> None:
    if self.request.retries < failures:
        raise self.retry(exc=ConnectionError("the bank does not answer"), countdown=0.2)
