"""Dask workers that keep their results in the host's store, and pass them to each other by name.

LocalCluster(worker_class=spillway.dask.Nanny)
dask worker ADDRESS --preload-nanny spillway.dask
"""

from spillway.dask._nanny import Nanny, dask_setup
from spillway.dask._worker import Worker

__all__ = ["Nanny", "Worker", "dask_setup"]
