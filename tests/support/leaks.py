"""Reads the text report as a user's script would."""
import re
from dataclasses import dataclass, field

HEADING = re.compile(r"(Leak of|Possibly freed:) (?:about )?(-?\d+) bytes in (-?\d+) objects")
NOTE = re.compile(r"    ([a-z]+): (.*)")


@dataclass
class Leak:
    certain: bool
    bytes: int
    objects: int
    notes: dict = field(default_factory=dict)
    frames: list = field(default_factory=list)

    def through(self, function):
        pattern = re.compile(rf"(?<!\S){re.escape(function)}(?![\w:])")
        return any(pattern.search(frame) for frame in self.frames)


def parse(text):
    """Every block of the report, in order."""
    leaks, current = [], None
    for line in text.splitlines():
        if heading := HEADING.match(line):
            current = Leak(heading[1] == "Leak of", int(heading[2]), int(heading[3]))
            leaks.append(current)
        elif not line.startswith("    "):
            current = None
        elif current and (note := NOTE.match(line)):
            current.notes[note[1]] = note[2]
        elif current:
            current.frames.append(line.strip())
    return leaks


def find(text, function=None, certain=True):
    """The blocks whose stack passes through a function. certain=None takes both reports."""
    return [leak for leak in parse(text)
            if certain in (None, leak.certain) and (not function or leak.through(function))]


def total(text, function=None, certain=True):
    """Their (bytes, objects)."""
    found = find(text, function, certain)
    return sum(leak.bytes for leak in found), sum(leak.objects for leak in found)
