"""The caching helpers where several computations take turns on one thread."""

import pytest

import spillway
from support import python, running

gevent = pytest.importorskip("gevent")
greenlet = pytest.importorskip("greenlet")


def test_requests_compute_each_key_once(store):
    calls = []

    @store.memoize
    def lookup(key):
        calls.append(key)
        gevent.sleep(0.05 - key / 100)  # So that they end in another order.
        return key

    keys = [0, 1, 2, 0, 1, 2, 0]
    requests = gevent.joinall([gevent.spawn(lookup, key) for key in keys], raise_error=True)
    assert (sorted(request.value for request in requests), calls) == (sorted(keys), [0, 1, 2])


def test_a_request_takes_over_from_one_that_is_killed(store):
    first = gevent.spawn(store.get_or_compute, "name", lambda: gevent.sleep(600))
    hasty = gevent.spawn(
        pytest.raises, spillway.TimedOutError, store.get_or_compute, "name", int, wait=0.01
    )
    second = gevent.spawn(store.get_or_compute, "name", lambda: 2)
    hasty.get()
    first.kill()
    assert second.get() == 2


def test_a_wait_for_another_process_holds_up_no_other_request(store):
    script = """
import spillway
store = spillway.attach()
store.get_or_compute("theirs", lambda: print("computing") or store.get("go", wait=60))
"""
    with running(script) as process:
        assert process.stdout.readline() == "computing\n"
        waiting = gevent.spawn(store.get_or_compute, "theirs", int)
        gevent.spawn(store.put, "go", 7)
        assert waiting.get() == 7


@pytest.mark.parametrize("call", ["get", "get_bytes", "pop", "hold", "open_stream", "get_many"])
def test_a_wait_for_a_block_holds_up_no_other_request(store, call):
    method, name = getattr(store, call), ["late"] if call == "get_many" else "late"
    gevent.spawn(pytest.raises, spillway.TimedOutError, method, name, wait=0.01).get()
    waiting = gevent.spawn(method, name, wait=60)
    gevent.spawn_later(0.01, store.put, "late", b"7")
    assert waiting.get()


def test_a_request_that_loses_a_pop_waits_on(store):
    poppers = [gevent.spawn(store.pop, "job", wait=60) for _ in range(3)]
    for number in range(3):
        gevent.sleep(0.01)
        while "job" in store:
            gevent.sleep(0.01)
        store["job"] = number
    assert sorted(popper.get() for popper in poppers) == [0, 1, 2]


def test_bare_greenlets_do_not_wait_for_each_other(store):
    main = greenlet.getcurrent()
    suspended = greenlet.greenlet(lambda: store.get_or_compute("name", main.switch))
    suspended.switch()
    assert store.get_or_compute("name", lambda: 1) == 1
    assert suspended.switch(2) == store.get("name") == 2


def test_a_worker_that_gevent_has_patched(store):
    script = """
from gevent import monkey; monkey.patch_all()
import time, spillway
from concurrent.futures import ThreadPoolExecutor
calls = 0
@spillway.attach().memoize
def lookup(key):
    global calls
    calls += 1
    time.sleep(0.02)
    return key
with ThreadPoolExecutor(20) as pool:
    print(sum(pool.map(lookup, [0, 1, 2, 3] * 10)), calls)
"""
    assert python("-c", script) == "60 4\n"
