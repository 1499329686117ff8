"""What install_check runs from an installed package, with nothing but the standard library."""

import multiprocessing
import subprocess
from pathlib import Path

import spillway

MIB = 1 << 20


def first_byte(index):
    return spillway.attach().get_bytes(f"block/{index}")[0]


def main():
    assert (Path(spillway.__file__).parent / "py.typed").exists()
    with spillway.temporary_store("8m", spill_compress=True) as store:
        store.put_many({f"block/{index}": bytes([index]) * MIB for index in range(24)})
        with multiprocessing.get_context("spawn").Pool(2) as pool:
            assert pool.map(first_byte, range(24)) == list(range(24))
        assert store.status()["counters"]["disk_hits"] > 0
        store.put("greeting", b"hello")
        assert subprocess.check_output(["spillway", "get", "greeting"]) == b"hello"
        subprocess.run(["spillway", "check"], check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
