"""The status page, as an operator uses it in a browser."""

import contextlib
import os
import random
import re
import shlex
import shutil
import signal

import pytest

import spillway
from browser import chromium
from support import (
    KIB,
    MIB,
    command,
    eventually,
    fill,
    read_in_rounds,
    running,
    served_with_http,
    stalled,
)

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
GROUP_NAMES = "#groups td:first-child"
PIDS = "#workers td:first-child"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as tab:
        yield tab


@contextlib.contextmanager
def shown(tab, *flags):
    with served_with_http(*flags) as (store, url):
        tab.call("Page.navigate", url=url)
        tab.await_text("h1", store.name)
        yield store


@pytest.fixture
def store(tab, spill_dir):
    with shown(tab, "--spill-dir", spill_dir) as store:
        yield store


def figure(tab, label):
    figures = zip(tab.texts("dt"), tab.texts("dd"), strict=True)
    return next(value for name, value in figures if name.startswith(label))


def redraw(tab, store):
    store.put("redraw", b"", replace=True)
    puts = f"{store.status()['counters']['puts']:,}"
    eventually(lambda: figure(tab, "Puts") == puts)


def rows(tab, table):
    headings = [text.rstrip(" ▾▴") for text in tab.texts(f"#{table} th")]
    cells = [text.split("\t") for text in tab.texts(f"#{table} tbody tr")]
    return [dict(zip(headings, row, strict=True)) for row in cells]


@contextlib.contextmanager
def pinning(store, prefix, count, size):
    script = f"""if True:
        import signal, spillway
        store = spillway.attach({store.name!r})
        names = [f"{prefix}{{index}}" for index in range({count})]
        store.put_many({{name: bytes({size}) for name in names}})
        views = [store.get_bytes(name) for name in names]
        print("pinned")
        signal.pause()"""
    with running(script) as worker:
        assert worker.stdout.readline() == "pinned\n"
        yield worker


def test_an_empty_store_is_called_healthy_and_its_first_step_works(tab, store):
    tab.await_text("#notices", "The store is healthy. It is empty.")
    (step,) = tab.texts("#notices code")
    command(*step.removeprefix("echo hello | spillway ").split(), stdin=b"hello")
    eventually(lambda: tab.texts("#notices p") == ["The store is healthy."])


def test_it_draws_the_charts_and_shows_markup_as_text(tab, store):
    groups = ["<img src=x onerror=document.body.remove()>", "données 数据"]
    for group in groups:
        store.put(group, bytes(MIB), level="DISK_ONLY", group=group)
    redraw(tab, store)
    assert set(groups) < set(tab.texts(GROUP_NAMES))
    assert "Pool, 16.0 MiB" in tab.texts("h2")
    assert "Write p50" in tab.texts("#latency")[0]
    drawn = tab.evaluate("document.querySelector('main').innerHTML")
    assert drawn.count("<polyline") == 3
    assert "NaN" not in drawn


def test_it_says_why_a_put_failed_and_which_process_to_end(tab, store):
    with pinning(store, "s", 40, 4 * KIB), pinning(store, "l", 3, 4 * MIB) as hoarder:
        with pytest.raises(spillway.NoMemoryError):
            store.put("next", bytes(8 * MIB), level="MEMORY_ONLY")
        hoarder.send_signal(signal.SIGSTOP)
        tab.await_text("#workers", "stopped")
        (notice,) = tab.texts("#notices p")
        assert re.match(
            rf"Puts refused for lack of memory: 1. .* ago, in pid {os.getpid()}", notice
        )
        assert re.search(rf"pid {hoarder.pid} \(.*\) holds the most, 12.0 MiB", notice)
        first = rows(tab, "workers")[0]
        assert (first["Pid"], first["Pinned"]) == (str(hoarder.pid), "12.0 MiB")


def test_a_stopped_coordinator_is_noticed_and_the_figures_age(tab, store):
    with stalled(store):
        tab.await_text("#trouble", "it may be stopped")
        eventually(lambda: int(re.search(r"figures (\d+) s old", tab.texts("#age")[0])[1]) >= 3)
    eventually(lambda: not tab.texts("#trouble"))


def test_a_selected_pid_survives_redraws_that_move_its_row(tab, store):
    def select_own_pid():
        tab.click("#workers tbody tr:last-child td", clicks=2)
        return tab.evaluate("getSelection().toString()") == str(os.getpid())

    with pinning(store, "a", 1, MIB) as other:
        eventually(lambda: tab.texts(PIDS) == [str(other.pid), str(os.getpid())])
        eventually(select_own_pid)
        store.put("mine", bytes(2 * MIB))
        with store.hold("mine"):
            eventually(lambda: tab.texts(PIDS)[0] == str(os.getpid()))
            assert tab.evaluate("getSelection().toString()") == str(os.getpid())
        eventually(lambda: tab.texts(PIDS)[1] == str(os.getpid()))
        assert tab.evaluate("getSelection().toString()") == str(os.getpid())


def test_a_click_and_the_focus_survive_a_redraw_and_numbers_sort_as_numbers(tab, store):
    for size, group in enumerate(["rdd_2", "rdd_1", "rdd_10"], 1):
        store.put(group, bytes(size * KIB), group=group)
    redraw(tab, store)
    assert tab.texts(GROUP_NAMES) == ["rdd_10", "rdd_1", "rdd_2", "(no group)"]
    tab.mouse("mousePressed", "#groups th button")
    redraw(tab, store)
    tab.mouse("mouseReleased", "#groups th button")
    assert tab.texts(GROUP_NAMES) == ["(no group)", "rdd_1", "rdd_2", "rdd_10"]
    redraw(tab, store)
    assert tab.evaluate("document.activeElement.innerText") == "Group ▴"


def test_names_are_whole_in_reading_order_and_found_in_any_case(tab, store):
    long_names = [f"{'x' * 120}{letter}{'x' * 120}{letter}" for letter in "ab"]
    for group in ["Samples_Train", "a\u202etxt.exe", *long_names]:
        store.put(group, b"", group=group)
    with pytest.raises(spillway.NoMemoryError):
        store.put("b\u202eig", bytes(17 * MIB), level="MEMORY_ONLY")
    redraw(tab, store)
    assert {"a\\u202etxt.exe", *long_names} < set(tab.texts(GROUP_NAMES))
    assert "\u202e" not in tab.texts("body")[0]
    is_cut_off = "cell => cell.scrollWidth > cell.clientWidth"
    assert not tab.evaluate(f"[...document.querySelectorAll('td')].some({is_cut_off})")

    tab.evaluate("document.getElementById('filter').focus()")
    tab.call("Input.insertText", text=" samples")
    assert tab.texts(GROUP_NAMES) == ["Samples_Train"]
    tab.call("Input.insertText", text="!")
    assert tab.texts("#groups") == ["The filter hides all 5."]


def test_it_shows_losses_expiry_disk_eviction_and_private_bytes(tab, spill_dir):
    flags = ("--spill-dir", spill_dir, "--spill-limit", "24m", "--when-full", "evict")
    with shown(tab, *flags) as store:
        store.put("brief", b"", ttl=0.001)
        for index in range(32):
            store.put(f"cold/{index}", bytes(MIB), level="DISK_ONLY", group="cold")
        private = store.get_bytes("cold/31")
        eventually(lambda: figure(tab, "Expired") == "1")
        redraw(tab, store)
        assert int(figure(tab, "Evicted from disk")) >= 8
        assert figure(tab, "When the disk is full") == "evict"
        (cold,) = (row for row in rows(tab, "groups") if row["Group"] == "cold")
        assert int(cold["Lost blocks"]) + int(cold["Blocks"]) == 32
        assert rows(tab, "workers")[0]["Private"] == f"{len(private) / MIB} MiB"


def test_it_shows_where_a_store_is_kept_and_whether_all_is_saved(tab, tmp_path):
    with shown(tab, "--persist", tmp_path / "kept") as store:
        store.put("row", b"bytes")
        store.flush()
        eventually(
            lambda: (figure(tab, "Blocks"), figure(tab, "Not yet saved")) == ("1", "nothing")
        )
        assert f"Kept in {tmp_path / 'kept'}" in tab.texts("footer")[0]


def test_it_gives_the_hit_rate_each_group_s_hits_and_what_more_memory_would_do(tab, store):
    read_in_rounds(store, 32, 2, group="samples")
    store.expect_blocks("samples", 64)
    redraw(tab, store)
    assert figure(tab, "Hit rate, last minute") == "50%"
    assert tab.texts("#advice")[0].startswith("More memory would help: a pool of 32.0 MiB")
    assert len(tab.texts("#curve circle")) == len(store.status()["hit_rate_curve"]) > 0
    (row,) = (row for row in rows(tab, "groups") if row["Group"] == "samples")
    assert (row["Memory hits"], row["Disk hits"], row["Expected"]) == ("32", "32", "64")
    assert "healthy" not in tab.texts("body")[0]


def test_a_store_whose_gets_miss_is_not_called_healthy(tab, store):
    assert store.get("absent", None) is None
    tab.await_text("#advice", "More memory would not help")
    assert "healthy" not in tab.texts("body")[0]


def test_a_group_that_has_lost_all_keeps_its_row(tab, store):
    store.put("only", bytes(MIB), level="MEMORY_ONLY", group="gone")
    fill(store)
    tab.await_text("#notices", "'gone' all 1")
    (row,) = (row for row in rows(tab, "groups") if row["Group"] == "gone")
    assert (row["Cached"], row["Blocks"], row["Lost blocks"]) == ("0%", "0", "1")


def test_a_store_with_one_pool_and_no_tasks_has_none_of_spark_s_words(tab, store):
    redraw(tab, store)
    assert not re.search("heap|protected|flight|directory|storage", tab.texts("main")[0].lower())


def test_the_scroll_position_stays_while_many_groups_change_places(tab, store):
    def resize_all(seed):
        for index, size in enumerate(random.Random(seed).choices(range(4 * KIB), k=2000)):
            store.put_bytes(f"b{index}", bytes(size), group=f"g{index}", replace=True)
        redraw(tab, store)

    resize_all(0)
    tab.evaluate("document.querySelector('#groups tbody tr:nth-child(40)').scrollIntoView()")
    position = tab.evaluate("scrollY")
    assert position > 1000
    store.put_bytes("early", bytes(MIB), group="first")
    redraw(tab, store)
    assert tab.evaluate("scrollY") == position
    resize_all(1)
    assert tab.evaluate("scrollY") == position


def test_a_dead_coordinator_is_not_healthy_and_the_command_shown_revives_the_page(tab, store):
    redraw(tab, store)
    tab.await_text("#notices", "healthy")
    os.kill(store.status()["coordinator_pid"], signal.SIGKILL)
    tab.await_text("#trouble", "The coordinator has ended")
    assert not re.search("healthy|fetch", tab.texts("body")[0])
    eventually(lambda: not store.status()["coordinator_alive"])
    command(*shlex.split(tab.texts("#trouble code")[0])[1:])
    tab.await_text("#notices", "healthy")


def test_a_phone_shows_figures_without_scrolling(tab, store):
    read_in_rounds(store, 20, 1, group="a-long-name-" * 8)
    with pytest.raises(spillway.NoMemoryError):
        store.put("huge", bytes(17 * MIB), level="MEMORY_ONLY")
    redraw(tab, store)

    def edge(selector, side):
        return tab.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().{side}")

    phone = {"width": 360, "height": 640, "deviceScaleFactor": 1, "mobile": True}
    tab.call("Emulation.setDeviceMetricsOverride", **phone)
    try:
        assert tab.evaluate("document.documentElement.scrollWidth") == 360
        assert edge("#advice", "bottom") < 640
        assert edge("#groups td:nth-child(3)", "right") < 360
        assert edge("#workers td:nth-child(2)", "right") < 360
    finally:
        tab.call("Emulation.clearDeviceMetricsOverride")
