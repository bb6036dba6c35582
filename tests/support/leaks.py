# SPDX-License-Identifier: GPL-2.0
"""Reads the text report as a user's script would."""
import re
from dataclasses import dataclass, field

HEADING = re.compile(r"(Leak of|Total of|Possibly freed:|Change of|Uncertain change of) (?:about )?"
                     r"(?:([-+]?\d+) bytes(?: in)? )?(?:([-+]?\d+) objects )?allocated from:")
BASELINE = "\nSINCE THE BASELINE:\n"
SPACE = re.compile(r"SPACE (\w+): ")
NOTE = re.compile(r"    ([a-z]+(?: by)?): (.*)")


@dataclass
class Leak:
    """One block. In a difference the numbers are the change; those left out of it are 0."""
    certain: bool
    bytes: int
    objects: int
    space: str = None  # named only where several were watched
    notes: dict = field(default_factory=dict)
    frames: list = field(default_factory=list)

    @property
    def verdict(self):
        return self.notes.get("verdict", "").partition(",")[0] or None

    def through(self, function):
        pattern = re.compile(rf"(?<!\S){re.escape(function)}(?![\w:])")
        return any(pattern.search(frame) for frame in self.frames)


def parse(text):
    """Every block of the report, in order. What --baseline appends is left to since_baseline()."""
    leaks, current, space = [], None, None
    for line in text.partition(BASELINE)[0].splitlines():
        if heading := HEADING.match(line):
            current = Leak(heading[1] in ("Leak of", "Total of", "Change of"),
                           int(heading[2] or 0), int(heading[3] or 0), space)
            leaks.append(current)
        elif not line.startswith("    "):
            current = None
            if named := SPACE.match(line):
                space = named[1]
        elif current and (note := NOTE.match(line)):
            current.notes[note[1]] = note[2]
        elif current:
            current.frames.append(line.strip())
    return leaks


def since_baseline(text):
    """The text of the difference that --baseline appends."""
    return text.partition(BASELINE)[2]


def find(text, function=None, certain=True, space=None):
    """The blocks whose stack passes through a function. certain=None takes both reports."""
    return [leak for leak in parse(text)
            if certain in (None, leak.certain) and space in (None, leak.space)
            and (not function or leak.through(function))]


def total(text, function=None, certain=True, space=None):
    """Their (bytes, objects)."""
    found = find(text, function, certain, space)
    return sum(leak.bytes for leak in found), sum(leak.objects for leak in found)
