# SPDX-License-Identifier: GPL-2.0
"""Writes recordings from Documentation/recording-format.md alone, as another program would."""
import struct
import subprocess

MAGIC = b"\x89PPROFREC\r\n\x1a"
ORIGIN, NAMES, TEXTS, EVENTS, END = range(1, 6)
ALLOC, FREE, GAP, EXEC, EXIT, RSS, SCAN, UNREACHABLE = range(8)
TRAITS = "sizes counts objects times comms rss scans verdicts stats".split()
HEAP = 5
MASK = (1 << 64) - 1
PRIMES = (0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63,
          0x27D4EB2F165667C5)


def xxh64(data, seed):
    p1, p2, p3, p4, p5 = PRIMES

    def rotate(value, bits):
        value &= MASK
        return (value << bits | value >> 64 - bits) & MASK

    def mix(lane, word):
        return rotate(lane + word * p2, 31) * p1 & MASK

    whole = len(data) // 32 * 32
    state, rest = seed + p5, data[whole:]
    if whole:
        lanes = [seed + p1 + p2, seed + p2, seed, seed - p1]
        for words in struct.iter_unpack("<4Q", data[:whole]):
            lanes = list(map(mix, lanes, words))
        state = sum(map(rotate, lanes, (1, 7, 12, 18)))
        for lane in lanes:
            state = (state ^ mix(0, lane)) * p1 + p4
    state += len(data)
    while rest:
        size = 8 if len(rest) >= 8 else 4 if len(rest) >= 4 else 1
        word, rest = int.from_bytes(rest[:size], "little"), rest[size:]
        state = {8: rotate(state ^ mix(0, word), 27) * p1 + p4,
                 4: rotate(state ^ word * p1, 23) * p2 + p3,
                 1: rotate(state ^ word * p5, 11) * p1}[size]
    for shift, prime in (33, p2), (29, p3), (32, 1):
        state &= MASK
        state = (state ^ state >> shift) * prime
    return state


def fields(*values):
    """Integers are numbers; bytes and None are texts."""
    result = b""
    for value in values:
        if not isinstance(value, int):
            result += b"\0" if value is None else b"\1" + value + b"\0"
            continue
        while value >= 0x80:
            result += bytes([value & 0x7f | 0x80])
            value >>= 7
        result += bytes([value])
    return result


def signed(value):
    return 2 * value if value >= 0 else -2 * value - 1


def origin(traits, listed=False):
    bits = sum(1 << TRAITS.index(trait) for trait in traits.split())
    return ORIGIN, fields(b"heap", b"gateway", None, bits, 1 << HEAP, 0, 0, signed(10**18), listed)


def names(*functions, comm=b"worker", file=b"main.c", module=b"/usr/bin/server"):
    """Stack n is one frame, in the nth function."""
    content = fields(1, module, b"abcd") + fields(4, comm)
    for n, function in enumerate(functions, 1):
        content += fields(2, 1, 16 * n, 0x400000 + 16 * n, 4, 1, function, file, n)
        content += fields(3, HEAP, 0, 0, 1, n)
    return NAMES, content


def event(kind, time, address=0, size=0, stack=None, flags=0, process=1, text=False, lost=None):
    return locals()


def events(*listed):
    content, time, address, process = b"", 0, 0, None
    for one in listed:
        moved = one["process"] != process
        process = one["process"]
        head = one["kind"] | bool(one["flags"]) << 4 | moved << 5 | one["text"] << 6
        content += fields(head, signed(one["time"] - time))
        time = one["time"]
        content += fields(one["flags"]) if one["flags"] else b""
        content += fields(0, HEAP << 28 | process, process, process) if moved else b""
        if one["kind"] == GAP:
            content += fields(signed(1), *one["lost"])
            continue
        content += fields(signed(one["address"] - address), one["size"])
        address = one["address"]
        content += fields(one["stack"], 1) if one["kind"] == ALLOC else b""
    return EVENTS, content


def end(time):
    return END, fields(time, 0)


def write(path, *blocks, version=1):
    result, checksum = MAGIC + struct.pack("<I", version), version if version >= 3 else 0
    for kind, content in blocks:
        stored = subprocess.run(["zstd", "-c"], input=content, capture_output=True,
                                check=True).stdout
        block = struct.pack("<3I", kind, len(stored), len(content)) + stored
        checksum = xxh64(block, checksum)
        result += block + struct.pack("<Q", checksum)
    with open(path, "wb") as file:
        file.write(result)
    return path
