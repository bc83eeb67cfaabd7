"""Starts a gang with skein, as tf-yarn does, and stays until it is killed: COUNT COMMAND [ADDRESS]

With an address it uses a driver that is running. `driver` alone starts one and prints its address.
"""

import signal
import sys

import skein


def submit(count: str, command: str, address: str | None = None) -> object:
    service = skein.Service(
        instances=int(count), resources=skein.Resources(memory=256, vcores=1), script=command
    )
    client = skein.Client(address)
    client.submit(skein.ApplicationSpec(services={"worker": service}))
    return client


def start_driver() -> object:
    client = skein.Client()
    print(client.address, flush=True)
    return client


kept = start_driver() if sys.argv[1:] == ["driver"] else submit(*sys.argv[1:])
signal.pause()
