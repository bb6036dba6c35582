# SPDX-License-Identifier: GPL-2.0
"""Takes a census, and reads its JSON."""
import collections
import json

from . import harness

LOST, UNKNOWN = "[unreachable]", "[no holder found]"


class Census:
    def __init__(self, *arguments, status=0, **options):
        path = harness.scratch_folder() / "census.json"
        self.run = harness.run("census", *arguments, "--json", path, status=status, **options)
        self.json = json.loads(path.read_text())
        self.account = self.json.get("census")
        self.missing = self.json.get("missing", [])
        self.warnings = "\n".join(warning["text"] for warning in self.json.get("warnings", []))

    def paths(self):
        """Pairs of a row and its labels, from its root inwards."""
        names = [frame["lines"][0]["function"] for frame in self.json["frames"]]
        return [(row, [names[i] for i in reversed(row["stack"])]) for row in self.json["rows"]]

    def roots_of(self, label):
        """The number of blocks with this label, by their roots."""
        counts = collections.Counter()
        for row, path in self.paths():
            if path[-1] == label:
                counts[path[0]] += row["objects"]
        return dict(counts)

    def under(self, root, measure="objects"):
        return sum(row[measure] for row, path in self.paths() if path[0] == root)

    def largest_root(self):
        roots = {path[0] for _, path in self.paths()}
        return max(roots, key=lambda root: self.under(root, "bytes"))
