# SPDX-License-Identifier: GPL-2.0
"""Reading a large SystemTap log, against counting its lines."""
import os
import random
import subprocess
import time

from support import harness, leaks, measure

LOG_SIZE = int(os.environ.get("LOG_MB", 1024)) << 20
STACKS = 2000
IN_FLIGHT = 10000
LEAK_EVERY = 100
BLOCK_RECORDS = 20000


def make_stacks(chance):
    """Between 4 and 16 frames each, as print_ubacktrace() spells them."""
    frames = [f" {0x55d0c1a00000 + 0x1d0 * i:#x} : handle_request_{i}+{chance.randrange(512):#x}"
              f"/0x200 [/usr/lib/x86_64-linux-gnu/libapp{i % 7}.so]\n" for i in range(5000)]
    return ["".join(chance.choices(frames, k=chance.randint(4, 16))) for _ in range(STACKS)]


def write_log(path, size):
    """Blocks are freed in random order, and one in LEAK_EVERY never. Returns what stays live."""
    chance = random.Random(1)
    stacks = make_stacks(chance)
    slots = [0] * IN_FLIGHT
    sizes, fresh = {}, 0x7f3a00000000
    with open(path, "w") as log:
        while log.tell() < size:
            records = []
            for _ in range(BLOCK_RECORDS):
                slot = chance.randrange(IN_FLIGHT)
                address = slots[slot]
                if address and chance.randrange(LEAK_EVERY):
                    records.append(f"free: {address:#x}\n")
                else:
                    address = slots[slot] = fresh = fresh + 0x1000
                sizes[address] = chance.randrange(1, 4096)
                records.append(f"malloc: {address:#x}, bytes: {sizes[address]}\n")
                records.append(chance.choice(stacks))
            log.write("".join(records))
    return sum(sizes.values()), len(sizes)


def seconds(*command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main():
    folder = harness.scratch_folder()
    small, large = folder / "small.log", folder / "large.log"
    try:
        for path, size in ((small, LOG_SIZE // 10), (large, LOG_SIZE)):
            planted = write_log(path, size)
            assert leaks.total(harness.run("report", path).stdout) == planted
        times = measure.interleave({
            "wc": lambda: seconds("wc", "-l", large),
            "large": lambda: seconds(harness.perf_prof(), "report", large),
            "small": lambda: seconds(harness.perf_prof(), "report", small),
        })
        scale = 10 * small.stat().st_size / large.stat().st_size
        measure.ratio(f"a log of {LOG_SIZE >> 20} MB, against wc -l", times["large"], times["wc"],
                      at_most=10)
        measure.ratio("ten times the input", [scale * spent for spent in times["large"]],
                      times["small"], at_most=12)
    finally:
        small.unlink(missing_ok=True)
        large.unlink(missing_ok=True)
