"""Running a study's trials on Ray. Ray reads its settings as it is imported, so that waits until they are known."""

import sys
from contextlib import ExitStack

from zonat_client.farm.cluster import joined_ray, local_ray
from zonat_client.farm.leases import Leases
from zonat_client.farm.workers import Workers
from zonat_client.objectives.base import Objective

FIRST_WAIT = 30.0  # for the cluster, and for a node that fits


def run_pool(
    leases: Leases, objective: Objective, workers: Workers, address: str | None = None, wait: float = FIRST_WAIT
) -> None:
    """On the cluster at `address`, else on the Ray that this process is using, else on one of its own."""
    is_own = not address and not ("ray" in sys.modules and sys.modules["ray"].is_initialized())
    with ExitStack() as stack:
        if address:
            stack.enter_context(joined_ray(address, wait))
        elif is_own:
            stack.enter_context(local_ray())
        from zonat_client.farm.capacity import fitted_to_this_machine
        from zonat_client.farm.pool import Pool

        Pool(leases, objective, fitted_to_this_machine(workers) if is_own else workers, wait).run()
