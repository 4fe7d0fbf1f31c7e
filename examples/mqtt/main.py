"""A device reports over MQTT and loses its connection. A worker of AMQP 0-9-1 gets its readings, and answers."""

import os
import sys
from urllib.parse import urlsplit

from device import TIMEOUT_SECONDS, Thermometer
from worker import Worker

READINGS = [4.0, 4.5, 6.0, 9.5]


def main() -> None:
    url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/")
    address = urlsplit(url).hostname or "localhost", int(os.environ.get("MQTT_PORT", "1883"))
    worker, device = Worker(url), Thermometer("fridge-7", *address)
    device.listen_for_commands()
    for number, celsius in enumerate(READINGS):
        device.report(number, celsius)
    device.lose_connection()

    numbers = worker.work_until_offline()
    worker.close()

    device = Thermometer("fridge-7", *address)
    command = device.commands.get(timeout=TIMEOUT_SECONDS)
    device.switch_off()
    print(f"fridge-7 is back, and is told: {command}")
    if numbers != list(range(len(READINGS))) or command != "cool down":
        sys.exit(f"the worker got the readings {numbers}, and the device got {command!r}")
    print("ok each reading came once and in order, then the will, and the command waited for the device")


if __name__ == "__main__":
    main()
