"""Run a Ray node with one CPU: python -m harness.join_ray HEAD_ADDRESS OWN_IP OBJECT_STORE_BYTES

`ray start --address` refuses to run while Ray's search for a route to the internet is switched off.
"""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

if __name__ == "__main__":
    head, own, object_store_bytes = sys.argv[1:]
    parameters = RayParams(
        gcs_address=head, node_ip_address=own, num_cpus=1, object_store_memory=int(object_store_bytes)
    )
    node = Node(parameters, head=False)
    print("joined", flush=True)
    signal.pause()
