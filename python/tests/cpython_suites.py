"""Runs CPython's own tests of queues, pipes and pools under a transport that takes every message.

    PYTHONPATH=build/release/python python python/tests/cpython_suites.py fork

The interpreter must have its `test` package. This takes a few minutes, so pytest does not run it.
"""

import argparse
import sys
import unittest

import spillway

OF_MULTIPROCESSING = ["Queue", "Connection", "Pool", "Poll", "Wait", "CloseFds", "IgnoreEINTR"]


def suite_for(part):
    loader = unittest.TestLoader()
    if part == "executor":
        loader.testNamePatterns = ["*.ProcessPool*"]
        return loader.loadTestsFromName("test.test_concurrent_futures")
    loader.testNamePatterns = [
        f"*.{kind}*{subject}*.*"
        for kind in ("WithProcesses", "Test")
        for subject in OF_MULTIPROCESSING
    ]
    return loader.loadTestsFromName(f"test.test_multiprocessing_{part}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["fork", "spawn", "forkserver", "executor"])
    suite = suite_for(parser.parse_args().part)
    with spillway.temporary_store("256m") as store:
        with store.transport(min_size=1):
            result = unittest.TextTestRunner().run(suite)
        blocks = store.status()["counters"]["puts"]
        print(f"{blocks} blocks were sent, and {len(store)} are left")
    sys.exit(not (result.wasSuccessful() and blocks))
