# SPDX-License-Identifier: GPL-2.0
"""Writes Perfetto traces with heap dumps."""


def varint(number):
    out = bytearray()
    while number > 0x7f:
        out.append(number & 0x7f | 0x80)
        number >>= 7
    return bytes(out + bytes([number]))


def message(fields):
    """{number: value}. A list repeats the field, and a tuple packs numbers."""
    out = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(number << 3) + varint(value)
                continue
            if isinstance(value, dict):
                value = message(value)
            elif isinstance(value, tuple):
                value = b"".join(map(varint, value))
            elif isinstance(value, str):
                value = value.encode()
            out += varint(number << 3 | 2) + varint(len(value)) + value
    return out


def trace(*packets):
    return message({1: list(packets)})


def strings(by_id):
    return [{1: number, 2: text} for number, text in by_id.items()]


def sample(callstack, allocated, freed=0, allocations=1, frees=0):
    return {1: callstack, 2: allocated, 3: freed, 5: allocations, 6: frees}


def heap(*samples, pid=42, more=None):
    """What one process has in one dump, with every allocation counted."""
    return {1: pid, 2: list(samples), 12: 1, **(more or {})}


def dump(*heaps, sequence=1, profile=None, packet=None):
    return {10: sequence, 37: {5: list(heaps), **(profile or {})}, **(packet or {})}


# Callstack 1 is main > Cache::add(), 2 is main > parse, and 3 has the frames of 1.
BUILD_ID = b"\xab\xcd"
FRAMES = [{1: number, 2: number, 3: 1, 4: 0x1000 * number} for number in (1, 2, 3)]
CALLSTACKS = [{1: 1, 2: (1, 2)}, {1: 2, 2: [1, 3]}, {1: 3, 2: [1, 2]}]
FUNCTIONS = {1: "main", 2: "_ZN5Cache3addEv", 3: "parse"}

# The fields of a ProfilePacket in the old layout, and an InternedData in the new.
OLD_TABLES = {1: strings({**FUNCTIONS, 4: "system", 5: "libapp.so", 6: BUILD_ID}), 2: FRAMES,
              3: CALLSTACKS, 4: {1: 1, 2: 6, 7: [4, 5]}}
INTERNED = {5: strings(FUNCTIONS), 16: strings({1: BUILD_ID}), 6: FRAMES, 7: CALLSTACKS,
            17: strings({1: "system", 2: "libapp.so"}), 19: {1: 1, 2: 1, 7: (1, 2)}}
