# SPDX-License-Identifier: GPL-2.0
"""Snapshots and recordings as files: old ones, newer ones, spoilt ones and hostile ones."""
import json
import re
import shutil
from pathlib import Path

import jsonschema
import pytest

from support import leaks, recordings as rec
from support.engines import unprivileged
from support.harness import FIXTURES, ROOT, run

SNAPSHOT = FIXTURES / "version-1/planted.json"
RECORDING = FIXTURES / "version-1/planted.rec"
SCHEMA = json.loads((ROOT / "Documentation/snapshot.schema.json").read_text())
PLAIN = "sizes counts objects times comms"


def summary(text):
    return [(leak.frames[1].split()[1].partition("+")[0], leak.bytes, leak.objects, leak.verdict)
            for leak in leaks.parse(text)]


def edited(change):
    snapshot = json.loads(SNAPSHOT.read_text())
    change(snapshot)
    Path("edited.json").write_text(json.dumps(snapshot, indent=1, sort_keys=True))
    return "edited.json"


@pytest.mark.parametrize("fixture", [SNAPSHOT, RECORDING], ids=lambda path: path.name)
def test_version_1_opens_with_no_rights_and_no_binaries(fixture):
    """Never make these fixtures again: they stand for the files that users have kept."""
    Path(shutil.copy(fixture, "kept")).chmod(0o644)
    result = run("report", "kept", **unprivileged())
    # A snapshot keeps its verdicts. A recording is judged anew, and this one is under a second.
    leaking = "growing" if fixture == SNAPSHOT else "retained"
    assert sorted(summary(result.stdout)) == [
        ("churn", 65536, 64, "retained"), ("fill_cache", 4096000, 1000, "retained"),
        ("grow_list", 4000, 20, leaking), ("lose_block", 960, 20, leaking)]
    assert "planted.c:42" in result.stdout
    assert not result.stderr


def test_a_recording_of_version_2_opens_with_its_scan_and_its_holders():
    """Never make this fixture again, either."""
    Path(shutil.copy(FIXTURES / "version-2/planted.rec", "kept")).chmod(0o644)
    text = run("report", "kept", **unprivileged()).stdout
    assert summary(text) == [
        ("lose_block", 4800, 100, "unreachable"), ("grow_list", 20000, 100, "growing"),
        ("fill_cache", 4096000, 1000, "retained"), ("churn", 65536, 64, "retained")]
    assert "held by: list (planted) > grow_list x100" in text


def test_a_recording_of_version_3_opens_with_its_counts_of_older_blocks():
    """Nor this one."""
    Path(shutil.copy(FIXTURES / "version-3/warm-heap.rec", "kept")).chmod(0o644)
    text = run("report", "kept", **unprivileged()).stdout
    assert [leak.verdict for site in ("grow_list", "replace")
            for leak in leaks.find(text, site)] == ["growing", "retained"]


def test_a_recording_replays_at_any_moment():
    assert leaks.total(run("report", RECORDING, "--at", "peak").stdout, "spike") == (8 << 20, 1)
    assert 0 < leaks.total(run("report", RECORDING, "--at", "150ms").stdout, "grow_list")[1] < 20


def test_a_snapshot_of_a_peak_has_no_verdicts_and_settles_no_gate_on_them():
    text = run("report", RECORDING, "--at", "peak", "--json", "peak.json", "--html", "peak.html")
    assert "verdict" not in text.stdout and "is retained" not in Path("peak.html").read_text()
    assert "unjudged" in run("report", "peak.json", "--fail-on", "growing", status=24).stderr


@pytest.mark.parametrize("command", [["report", SNAPSHOT], ["report", RECORDING, "--comm"],
                                     ["report", SNAPSHOT, RECORDING],
                                     ["diff", SNAPSHOT, RECORDING]], ids=range(4))
def test_what_is_written_fits_the_schema_and_opens_again(command):
    first = run(*command, "--json", "out.json").stdout
    jsonschema.validate(json.loads(Path("out.json").read_text()), SCHEMA)
    assert run("report", "out.json", *{"--comm"} & {*command}).stdout == first


def test_the_manuals_example_is_a_snapshot():
    page = (ROOT / "Documentation/snapshot-format.md").read_text()
    Path("example.json").write_text(re.search(r"```json\n(.*?)```", page, re.DOTALL)[1])
    jsonschema.validate(json.loads(Path("example.json").read_text()), SCHEMA)
    assert leaks.total(run("report", "example.json").stdout, "grow_list") == (20000, 100)


def test_a_snapshot_may_be_reformatted_and_gain_members():
    def extend(snapshot):
        snapshot["future"] = snapshot["rows"][0]["future"] = {"a": [1]}
        snapshot["origin"]["traits"].append("future")
        snapshot["rows"][0]["bytes"] = 4000.0

    path = Path(edited(extend))
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert run("report", path).stdout == run("report", SNAPSHOT).stdout


@pytest.mark.parametrize("change, complaint", [
    (lambda s: s.update(version=2, rows=None), "version 2, and this release reads up to version 1"),
    (lambda s: s.pop("rows"), '"rows" is missing'),
    (lambda s: s["rows"][1].pop("bytes"), 'in rows[1], "bytes" is missing'),
    (lambda s: s["rows"][1].update(bytes=1.5), '"bytes" is not a whole number'),
    (lambda s: s["rows"][1].update(bytes=-1), '"bytes" is negative'),
    (lambda s: s["rows"][0].update(doubt="maybe"), '"doubt" is none of the words'),
    (lambda s: s["rows"][0].update(stack=[999]), '"stack" refers to something'),
    (lambda s: s["rows"][0].update(series=[1]), '"series" does not have'),
    (lambda s: s["frames"][1].update(address=16), 'in frames[1], "address" is not a string'),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_faulty_snapshot_is_refused_with_the_place(change, complaint):
    result = run("report", edited(change), status=1)
    assert complaint in result.stderr and not result.stdout


@pytest.mark.parametrize("option", [["--comm"], ["--by", "comm"]], ids=" ".join)
def test_a_snapshot_has_names_of_threads_only_if_it_was_written_with_them(option):
    assert "needs names of threads" in run("report", SNAPSHOT, *option, status=2).stderr
    direct = run("report", RECORDING, *option, "--json", "out.json").stdout
    assert run("report", "out.json", *option).stdout == direct


@pytest.mark.parametrize("old, new", [
    ('"moment":', '"moment"'), ('"objects":1000,', '"objects":1000,,'),
    ('},\n{"bytes":960', '}\n{"bytes":960'),
    ('}],\n"frames"', '},],\n"frames"'), ('"offset":', '"offset"='), ('"path":', 'path:'),
    ('{', '```json\n{')])
def test_a_fault_of_syntax_is_told_with_its_line(old, new):
    text = SNAPSHOT.read_text().replace(old, new, 1)
    with pytest.raises(json.JSONDecodeError) as fault:
        json.loads(text)
    Path("faulty.json").write_text(text)
    complaint = f"not valid JSON: line {fault.value.lineno}:"
    assert complaint in run("report", "faulty.json", status=1).stderr


def test_a_cut_snapshot_is_refused():
    Path("cut.json").write_bytes(SNAPSHOT.read_bytes()[:2000])
    assert "before the snapshot does" in run("report", "cut.json", status=1).stderr


def test_a_cut_recording_gives_its_whole_blocks_and_a_warning_or_a_clear_error():
    """tests/unit/recording.c cuts at every byte."""
    whole = RECORDING.read_bytes()
    for size in 1, 11, 15, 30:
        Path("cut.rec").write_bytes(whole[:size])
        assert "holds no whole block" in run("report", "cut.rec", status=1).stderr
    found = []
    for size in 200, len(whole) // 2, len(whole) - 100, len(whole) - 1:
        Path("cut.rec").write_bytes(whole[:size])
        result = run("report", "cut.rec", "--fail-over", "1G", status=24)
        assert "cut.rec is cut short" in result.stderr
        found.append(leaks.total(result.stdout, "grow_list")[1])
    assert found == sorted(found) and found[0] == 0 < found[2] < found[3] == 20


def test_the_manual_is_enough_to_write_every_kind_of_event():
    path = rec.write(
        "made.rec", rec.origin(PLAIN + " rss scans verdicts"),
        rec.names(b"doubted", b"freed", b"replaced", b"lost", b"restated"),
        (77, b"a block of a later release"),
        rec.events(rec.event(rec.ALLOC, 10, 0x100, 1, 1), rec.event(rec.GAP, 20, lost=(0, 3)),
                   rec.event(rec.ALLOC, 30, 0x200, 20, 2), rec.event(rec.RSS, 35, size=1 << 20),
                   rec.event(rec.FREE, 40, 0x200),
                   rec.event(rec.ALLOC, 50, 0x100, 300, 3, process=2),
                   rec.event(rec.EXEC, 60, process=2)),
        rec.events(rec.event(rec.ALLOC, 70, 0x400, 4000, 4), rec.event(rec.ALLOC, 80, 0x300, 9, 2),
                   rec.event(rec.ALLOC, 81, 0x300, 50000, 5, flags=1), rec.event(rec.SCAN, 90),
                   rec.event(rec.UNREACHABLE, 90, 0x400, flags=2), rec.event(rec.EXIT, 95)),
        rec.end(100))
    text = run("report", path).stdout
    assert [(leak.bytes, leak.certain, leak.verdict) for leak in leaks.parse(text)] == [
        (4000, True, "unreachable"), (50000, True, "retained"), (1, False, None)]
    assert "0000000000400040 lost+0x4 (/usr/bin/server) at main.c:4" in text
    assert leaks.total(run("report", path, "--at", "peak-rss").stdout, "freed", None) == (20, 1)


def test_a_later_recording_is_refused_by_its_version():
    path = rec.write("later.rec", rec.origin(PLAIN), rec.end(1), version=4)
    assert "version 4, and this release" in run("report", path, status=1).stderr


def test_a_recording_that_went_through_a_text_transfer_is_explained():
    Path("text.rec").write_bytes(RECORDING.read_bytes().replace(b"\r\n", b"\n"))
    assert "copied as binary" in run("report", "text.rec", status=1).stderr


def test_text_that_the_capture_saw_cannot_command_a_terminal():
    nasty = b"\x1b[2J\x07\xc2\x9b\xff\n"
    path = rec.write("nasty.rec", rec.origin(PLAIN, listed=True),
                     rec.names(nasty, comm=nasty, file=nasty, module=nasty),
                     (rec.TEXTS, rec.fields(b"payload" + nasty)),
                     rec.events(rec.event(rec.ALLOC, 1, 16, 16, 1, text=True)), rec.end(2))
    text = run("report", path, "--comm", "--json", "nasty.json").stdout
    assert "payload\\x1b[2J\\x07\\xc2\\x9b\\xff\\x0a" in text
    for shown in text, run("report", "nasty.json").stdout, Path("nasty.json").read_text():
        assert "[2J" in shown and shown.replace("\n", "").isprintable()
