import contextlib
import logging

import dask
import distributed

import spillway.dask

SETTINGS = {
    "distributed.scheduler.active-memory-manager.start": False,  # It would drop replicas.
    "distributed.deploy.lost-worker-timeout": "600s",  # On a busy machine a restart is slow.
}


class Unset:
    pass


UNSET = Unset()


@contextlib.contextmanager
def cluster_of(workers, directory, nanny=spillway.dask.Nanny):
    """Takes the options of each nanny by name."""
    common = {"nthreads": 1, "host": "127.0.0.1", "local_directory": str(directory)}
    with (
        dask.config.set(SETTINGS | {"temporary-directory": str(directory)}),
        distributed.SpecCluster(
            scheduler={"cls": distributed.Scheduler, "options": local_scheduler()},
            workers={
                name: {"cls": nanny, "options": common | options}
                for name, options in workers.items()
            },
            silence_logs=logging.ERROR,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def local_scheduler():
    return {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def on(client, worker, function, *arguments):
    return client.submit(function, *arguments, workers=[worker], pure=False)
