# SPDX-License-Identifier: GPL-2.0
"""The flame graph and the HTML report, driven in two browsers."""
import collections
import json
import random
import re
from pathlib import Path

import pytest

from support import harness, profiles
from support.browser import chromium, firefox
from support.profiles import HEAP, HOSTILE, SECOND, frame, process, row, step, write

pytestmark = pytest.mark.extended

PAGES = pytest.mark.parametrize("page", ["out.svg", "out.html"])
RATE = {"per_hour": {"bytes": 6000, "objects": 60}, "span_ns": 600 * SECOND}
ROWS = [row("malloc < fill_cache < main", 6000, 2, series=[6000] * 4),
        row(["malloc", frame("grow_list", file="list.c", line=12), "serve", "main"], 1000, 10,
            verdict="growing", evidence=RATE, series=[250, 500, 750, 1000]),
        row("malloc < parse(char*) < serve < main", 1000, 50),
        row("malloc < maybe < main", 2000, doubt="loss")]


@pytest.fixture(scope="module", params=[chromium, firefox])
def browser(request):
    with request.param() as opened:
        yield opened


def show(browser, page, *command):
    harness.run(*command, "--flame-graph", "out", "--html", "out.html")
    browser.open(page)


def show_rows(browser, page, rows=ROWS):
    show(browser, page, "report",
         write("in.json", rows, series_length=4, series_step_ns=150 * SECOND))


def width(browser, name):
    return float(browser.box(name).get_attribute("width")) + 1


@PAGES
def test_a_click_zooms_and_reset_undoes_it(browser, page):
    show_rows(browser, page)
    whole = width(browser, "all")
    assert width(browser, "serve") == pytest.approx(whole / 5)
    browser.box("serve").click()
    assert width(browser, "grow_list") == pytest.approx(whole / 2)
    assert browser.box("fill_cache") is None
    browser.find("#reset").click()
    assert width(browser, "fill_cache") == pytest.approx(whole * 0.6)
    browser.check_console()


@PAGES
def test_search_counts_each_certain_byte_once(browser, page):
    show_rows(browser, page)
    for search, said in [("serve|grow", "2.0 KB, 25.0%"), ("parse(", "1000 B, 12.5%"),
                         ("maybe", "2.0 KB possibly freed"), ("zebra", "nothing")]:
        browser.search(search)
        assert browser.status() == f"Matched: {said}"
        assert bool(browser.texts("#boxes .match")) == (said != "nothing")


@PAGES
def test_a_difference_is_red_and_blue(browser, page):
    show(browser, page, "diff", write("a.json", [row("less", 900), row("more", 100)]),
         write("b.json", [row("more", 800)]))

    def redness(name):
        red, _, blue = bytes.fromhex(browser.box(name).get_attribute("fill")[1:])
        return red - blue

    assert redness("more (+700 B, from 100 B to 800 B)") > 50 and redness("less (-900 B") < -50


@PAGES
def test_the_narrowest_of_many_stacks_can_be_found(browser, page):
    show_rows(browser, page, [*profiles.crowd(10000), row("needle < main", 1)])
    assert len(browser.texts("#boxes rect")) < 10000 and browser.texts("#boxes .crowd")
    browser.search("needle")
    assert browser.status().startswith("Matched: 1 B")
    assert browser.texts("#boxes .match") == ["needle (1 B, 0.0%)"]


@PAGES
def test_hostile_names_stay_text(browser, page):
    show(browser, page, "report", profiles.hostile("in.json"))
    browser.script(
        "document.querySelectorAll('details').forEach((details) => { details.open = true; })")
    assert all(browser.box(name) for name in HOSTILE[:7])
    if page == "out.html":
        harness.wait_until(lambda: HOSTILE[0] in "".join(browser.texts(".stack li")))
        assert HOSTILE[1] in browser.texts("#blind-spots li")
    assert not browser.texts("img") and browser.texts("title")[0].startswith("Memory")
    browser.check_console()


@PAGES
def test_an_empty_profile_says_that_it_proves_nothing(browser, page):
    show(browser, page, "report", write("in.json", [], counts={"allocations": 0}))
    browser.search("x")
    assert "proves nothing" in "".join(browser.texts("#caveats, .note"))
    browser.check_console()


def test_the_page_opens_with_verdicts_and_charts_their_history(browser):
    show_rows(browser, "out.html")
    first = browser.find("#findings summary")
    assert re.search(r"growing\s+grow_list list.c:12 .*5.9 KB an hour", first.text, re.S)
    first.click()
    harness.wait_until(lambda: "list.c:12" in "".join(browser.texts("#findings .stack")))
    assert browser.texts(".chart li") == ["grow_list (peak 1000 B)", "fill_cache (peak 5.9 KB)"]
    assert not re.search(r"(src|href)=|@import|url\(", Path("out.html").read_text())


def test_the_table_sorts_and_filters(browser):
    def owners():
        return [text.split(" <")[0] for text in browser.texts("#stacks summary")]

    show_rows(browser, "out.html")
    assert owners() == ["grow_list", "fill_cache", "parse(char*)", "maybe"]
    objects = browser.find("#stacks th:nth-child(3) button")
    objects.click()
    assert owners() == ["parse(char*)", "grow_list", "fill_cache", "maybe"]
    objects.click()
    assert owners()[0] == "maybe"
    browser.find("#filter").send_keys("serve")
    assert owners() == ["grow_list", "parse(char*)"]
    assert browser.texts("#shown") == ["2 of 4 stacks: 2.0 KB, 25.0%"]


def listed(browser):
    return browser.texts("#stacks .name")


def test_the_filter_takes_pasted_text_literally(browser):
    def at(function, line):
        return row([frame(function, file="/src/planted.c", line=line), "main"], 1000 - line)

    show_rows(browser, "out.html", [at("lose", 48), at("keep", 480), at("Map::operator[](int)", 4),
                                    at("operatori", 5)])
    for text, owners in [("planted.c:48", ["lose"]), ("operator[]", ["Map::operator[](int)"]),
                         ("000055ffcb61a2de keep+0xe (/usr/bin/app) at /src/planted.c:480",
                          ["keep"]),
                         ("lose < main", ["lose"]), ("lose|keep", ["lose", "keep"]), ("l.se", [])]:
        browser.script(
            "arguments[0].value = arguments[1]; arguments[0].dispatchEvent(new Event('input'))",
            browser.find("#filter"), text)
        assert listed(browser) == owners
    browser.search("planted.c:48")
    assert browser.status().startswith("Matched: 952 B")


@PAGES
def test_search_steps_from_match_to_match(browser, page):
    from selenium.webdriver import Keys

    def current():
        assert len(browser.texts("#boxes .current")) == 1
        return re.search(r"\| (\d of \d): (\w+)", browser.texts("#status")[0]).groups()

    show_rows(browser, page, [row("needle_a < main", 1), row("needle_b < main", 50),
                              row("needle_c < main", 7), row("hay < main", 10 ** 6)])
    browser.search("needle" + Keys.ENTER)
    assert current() == ("1 of 3", "needle_b") and browser.box("hay") is None
    browser.find("#search").send_keys(Keys.ENTER)
    assert current() == ("2 of 3", "needle_c")
    browser.find("#search").send_keys(Keys.SHIFT + Keys.ENTER + Keys.ENTER)
    assert current() == ("3 of 3", "needle_a")
    browser.find("#next").send_keys(Keys.SPACE)
    assert current() == ("1 of 3", "needle_b")
    browser.check_console()


def choose(browser, selector, value):
    from selenium.webdriver.support.select import Select

    Select(browser.find(selector)).select_by_value(value)


def test_the_controls_choose_space_and_certainty_in_every_part(browser):
    show_rows(browser, "out.html", [row("a", 300, space="slab"), row("c", 400, space="pages"),
                                    row("b", 100, space="slab", doubt="loss")])
    whole = width(browser, "all")
    for space, certainty, shares in [("slab", "", {"a": 0.75, "b": 0.25}),
                                     ("", "certain", {"a": 3 / 7, "c": 4 / 7}),
                                     ("", "uncertain", {"b": 1}), ("pages", "uncertain", {})]:
        choose(browser, "#space", space)
        choose(browser, "#certainty", certainty)
        assert listed(browser) == list(shares)
        assert set(browser.texts("#findings .name")) <= set(shares)
        assert {name: width(browser, f"{name} (") / whole for name in "abc"
                if browser.box(f"{name} (")} == pytest.approx(shares, abs=0.02)
    browser.check_console()


@pytest.mark.parametrize("pixels", [390, 1280])
def test_a_long_name_and_its_line_come_first_at_any_width(browser, pixels):
    name = f"void app::{'Registry' * 20}::add<{'std::pair<int, long>, ' * 9}int>(int)"
    rows = [row(["malloc", frame(name, file="/src/registry.cc", line=4812), "main"], 1000,
                verdict="growing", evidence=RATE, series=[250, 500, 750, 1000])]
    with browser.narrowed(pixels) as pixels:
        show(browser, "out.html", "report", write("in.json", rows, series_length=4, incomplete=True,
                                                  series_step_ns=150 * SECOND))
        assert browser.find("html").get_property("scrollWidth") <= pixels
        assert browser.texts("#findings .name")[0].startswith("app::Registry")
        card = browser.find("#findings summary").rect
        assert card["y"] < min(200, browser.find("#caveats").rect["y"])
        for selector in ["#findings .name", "#findings .line", "#stacks .name", "td.source"]:
            box = browser.find(selector).rect
            assert box["width"] > 100 and box["x"] + box["width"] <= pixels, selector
        line = browser.find("#findings .line")
        assert line.text.strip() == "registry.cc:4812"
        assert line.rect["x"] + line.rect["width"] <= card["x"] + card["width"]


def test_the_page_has_holders_accounts_and_blind_spots(browser):
    rows = [row("log_in", 100, held_by="sessions (server)", path=[step("log_in", 9)],
                processes=[process(7, "./server -p 1", 100)]),
            row("open", 256, space="slab", cache="filp")]
    show(browser, "out.html", "report", write(
        "in.json", rows, traits=[*HEAP, "processes"], warnings=[{"text": "one\n  two"}],
        memory={"stacks": 15 << 20, "before": 1 << 30},
        caches=[{"name": "filp", "before": 0, "after": 4096}]))
    for selector, words in [("#findings", "held by: sessions (server) > log_in x9"),
                            ("#findings", "cache: filp, unreclaimable"),
                            ("#caveats", "resident size grew by 15.0 MB"),
                            ("#memory", "+15.0 MB thread stacks"), ("#memory", "1.0 GB was"),
                            ("#caches", "256 B +4.0 KB filp"), ("#blind-spots", "one\ntwo"),
                            ("#processes-heap", "100 B 7 ./server -p 1")]:
        assert words in browser.find(selector).text
    assert browser.box("[cache filp]")


@PAGES
def test_a_difference_says_what_was_compared(browser, page):
    show(browser, page, "diff", write("monday.json", [row("f", 900)], origin={"host": "one"}),
         write("friday.json", [row("f", 1000)], origin={"host": "two"}))
    said = "\n".join(browser.texts("#compared p, .note"))
    assert re.search(r"before:? monday.json, one, 2001-.*, 900 B live\n"
                     r"after:? friday.json, two, 2001-.*, 1000 B live", said)


def test_an_error_of_a_script_is_noticed(browser):
    Path("broken.html").write_text("<script>missing()</script>")
    browser.driver.get(Path("broken.html").resolve().as_uri())
    harness.wait_until(browser.errors)


def paste(browser, texts):
    """Pastes each text into both fields. Gives the table's count and sum, if the graph agrees."""
    answers = browser.script("""
        const field = (id) => document.getElementById(id);
        return arguments[0].map((text) => {
          for (const input of [field("filter"), field("search")]) {
            input.value = text;
            input.dispatchEvent(new Event("input"));
          }
          return [field("shown").textContent, field("status").textContent];
        });""", list(texts))
    results = {}
    for text, (shown, status) in zip(texts, answers):
        count, total = re.fullmatch(r"(\d+) of \d+ \w+: (.*)", shown).groups()
        assert status.partition(" | ")[0] == f"Matched: {total}", text
        results[text] = int(count), total
    return results


def size(count):
    return f"{count} B" if count < 1024 else f"{count / 1024:.1f} KB"


def tangle():
    """Stacks of frames whose names, lines and offsets are parts of each other's."""
    python = "/usr/bin/python3.11"
    vector = "void std::vector<int, std::allocator<int> >::resize(unsigned long)"
    frames = [frame(None, python, offset=0x510a6f), frame(None, python, offset=0x510a6),
              frame(None, python, offset=0x4f1200), frame(None, None),
              frame("PyObject_Malloc", python, displacement=0x2f),
              frame("PyObject_Malloc", python, displacement=0x2f4),
              frame("load", file="/src/app.c", line=4, displacement=0x10),
              frame("load", file="/src/app.c", line=42, displacement=0x58),
              frame("load_all", file="/src/my app.c", line=4, displacement=0x10),
              frame("reload", "/opt/my tools/libx.so", displacement=7),
              frame("app", displacement=9),
              frame("Cache::add(char const*)", file="cache.cc", line=7, inlined=[vector]),
              frame("<[u8; 4] as core::fmt::Debug>::fmt", displacement=0x31),
              frame("do_eventfd", profiles.KERNEL, displacement=0x35)]
    for index, item in enumerate(frames):
        item["address"] = hex(0x55ffcb610000 + 0x100 * index)
    chance = random.Random(1)
    return [row(["malloc", *chance.sample(frames, chance.randint(1, 4)), "main"], 5 + index)
            for index in range(40)]


def test_each_name_that_a_report_shows_finds_just_its_stacks(browser):
    show_rows(browser, "out.html", tangle())
    expected = collections.defaultdict(list)
    for block in harness.run("report", "in.json").stdout.split("Leak of ")[1:]:
        frames = [line for line in block.splitlines()[2:] if line.startswith("    ")]
        for text in {*frames, *re.findall(r" at /src/(.*)", block)}:
            expected[text].append(int(block.split()[0]))
    # A line of "my app.c" is not one of "app.c".
    assert {"app.c:4", "app.c:42", "my app.c:4"} < set(expected)
    by_name = collections.defaultdict(list)
    for item in json.loads(Path("in.json").read_text())["rows"]:
        alone = json.loads(Path("in.json").read_text()) | {"rows": [item]}
        Path("one.json").write_text(json.dumps(alone))
        folded = harness.run("report", "one.json", "--flame-graph", "-").stdout
        for name in set(folded.rpartition(" ")[0].split(";")):
            by_name[name.replace("[u8: 4]", "[u8; 4]")].append(item["bytes"])
    expected |= by_name
    assert len(expected) > 30 and len(expected["python3.11+0x510a6f"]) < 15
    for text, (count, total) in paste(browser, expected).items():
        sizes = expected[text]
        assert (count, total.split(",")[0]) == (len(sizes), size(sum(sizes))), text


def test_each_line_of_the_page_and_the_brief_text_finds_its_stack(browser):
    show_rows(browser, "out.html", tangle())
    browser.script("document.querySelectorAll('details').forEach((item) => { item.open = true; })")
    harness.wait_until(lambda: len(browser.texts("#stacks .stack")) == 40)
    shown = {*browser.texts(".stack li, .place, td.source, #boxes text")} - {"all", ""}
    brief = harness.run("report", "in.json", "--style", "brief", "--top", "40").stdout
    shown |= {line for line in brief.splitlines() if line.startswith("live ") or " < " in line
              if "stacks" not in line}
    shown |= set(harness.run("report", "in.json", "--flame-graph", "-").stdout.splitlines()[:5])
    assert len(shown) > 60
    assert [text for text, (count, _) in paste(browser, shown).items()
            if not count and "[u8: 4]" not in text] == []


@PAGES
def test_a_callers_line_marks_only_its_part_of_the_function(browser, page):
    def call(line):
        return frame("main", file="app.c", line=line)

    show_rows(browser, page, [row(["parse", call(10)], 300), row(["render", call(20)], 100)])
    browser.search("app.c:20")
    assert browser.status() == "Matched: 100 B, 25.0%"
    assert browser.box("main (400 B, 100.0%; 100 B of it matched)")
    marked, callee = browser.find("#boxes .match").rect, browser.box("render").rect
    assert (marked["x"], marked["width"]) == (callee["x"], callee["width"])


def test_a_whole_name_says_how_to_find_the_longer_ones(browser):
    show_rows(browser, "out.html", [row("load", 1), row("reload", 2), row("load_all", 4)])
    assert [count for count, _ in paste(browser, ["loa", "load.*", "load"]).values()] == [3, 3, 1]
    assert browser.texts("#hint") == ["(a whole name; load.* finds 2 more stacks)"]


def test_verdicts_and_doubts_are_searched_and_summed(browser):
    show_rows(browser, "out.html", [*ROWS, {**row("lose", 8000, evidence=RATE),
                                            "verdicts": ["growing", "unreachable"]}])
    expected = {
        "growing": (2, "8.8 KB, 56.3%"), "unreachable": (1, "7.8 KB, 50.0%"),
        "growing serve": (1, "1000 B, 6.3%"), "possibly freed": (1, "2.0 KB possibly freed"),
        "main": (4, "7.8 KB, 50.0%; 2.0 KB possibly freed")}
    assert paste(browser, expected) == expected
    choose(browser, "#certainty", "uncertain")
    assert paste(browser, ["main"]) == {"main": (1, "2.0 KB possibly freed")}


@pytest.mark.parametrize("cached", [True, False])
def test_the_controls_and_the_data_agree_after_back(browser, cached):
    show_rows(browser, "out.html", [*ROWS, row("mapped < main", 300, space="mmap")])
    choose(browser, "#space", "heap")
    choose(browser, "#certainty", "certain")
    browser.find("#filter").send_keys("serve")
    browser.find("#search").send_keys("fill")
    # A page with this listener is not kept whole, and is loaded again.
    if not cached:
        browser.script("window.addEventListener('unload', () => {})")
    browser.open("out.svg")
    browser.driver.back()
    harness.wait_until(lambda: browser.find("#filter").get_property("value") == "serve")
    harness.wait_until(lambda: listed(browser) == ["grow_list", "parse(char*)"])
    assert browser.find("#certainty").get_property("value") == "certain"
    assert not browser.box("maybe")
    # Firefox does not restore a choice among options that a script has made.
    assert bool(browser.box("mapped")) == (browser.find("#space").get_property("value") == "")
    assert browser.status() == "Matched: heap 5.9 KB, 75.0%"


def test_the_table_of_caches_expands(browser):
    def visible():
        return len(browser.find("#caches table").text.splitlines()) - 1

    show_rows(browser, "out.html", [row("f", 100 + index, space="slab", cache=f"cache{index}")
                                    for index in range(30)])
    assert visible() == 12
    for count in 30, 12:
        browser.find("#caches button").click()
        assert visible() == count
    assert paste(browser, ["cache1, unreclaimable"])["cache1, unreclaimable"][0] == 1


def test_a_card_shows_that_it_opens(browser):
    def marker():
        return browser.script("const style = getComputedStyle(arguments[0], '::before');"
                              "return [style.borderRightWidth, style.transform]", card)

    show_rows(browser, "out.html")
    card = browser.find("#findings summary")
    closed = marker()
    card.click()
    assert closed[0] == "2px" and marker() != closed


@pytest.mark.parametrize("pixels", [500, 1280])
def test_no_control_moves_when_it_is_used(browser, pixels):
    def stays(selector, use):
        place = "const { x, y } = arguments[0].getBoundingClientRect(); return [x, y]"
        control = browser.find(selector)
        browser.script("arguments[0].scrollIntoView({ block: 'center' })", control)
        before = browser.script(place, control)
        use(control)
        assert browser.script(place, control) == pytest.approx(before, abs=1), selector

    deep = row(["needle", *(f"level{index}" for index in range(90))], 10 ** 7, space="slab")
    with browser.narrowed(pixels):
        show_rows(browser, "out.html", [*ROWS, deep, *profiles.crowd(60)])
        for selector, value in [("#space", "slab"), ("#certainty", "uncertain"), ("#space", ""),
                                ("#certainty", "")]:
            stays(selector, lambda _: choose(browser, selector, value))
        stays("#search", lambda field: field.send_keys("needle"))
        headings = [f"#stacks th:nth-child({column}) button" for column in (3, 3, 7)]
        for selector in ["#next", "#reset", *headings]:
            stays(selector, lambda button: button.click())
        stays("#filter", lambda field: field.send_keys("zebra"))


def test_the_controls_of_the_picture_cover_no_text_in_a_narrow_window(browser):
    with browser.narrowed(500):
        show(browser, "out.svg", "report", write("in.json", ROWS[2:], incomplete=True))
        edges = sorted(browser.script("""
            return [...document.querySelectorAll(".title, .note, .controls, #status, #boxes")]
              .map((part) => part.getBoundingClientRect())
              .map(({ top, bottom, right }) => [top, bottom, innerWidth - right])"""))
    assert len(edges) > 5 and all(room >= 0 for _, _, room in edges)
    assert all(upper[1] <= lower[0] + 1 for upper, lower in zip(edges, edges[1:]))


def test_the_page_of_a_measure_ranks_by_it_and_has_the_others(browser):
    def churned(stack, calls, size, temporary, median):
        return row(stack, 0, 0, allocated={"bytes": size, "objects": calls},
                   temporary={"bytes": 0, "objects": temporary},
                   lifetime={"freed": calls, "unfreed": 0, "median_ns": median})

    rows = [churned("malloc < read_file < main", 10, 1 << 30, 0, 5 * 10 ** 6),
            churned("malloc < format < log < main", 2000, 2048, 1500, 8192),
            churned("malloc < format < main", 1990, 1024, 0, SECOND), row("leak", 5)]
    write("in.json", rows, origin={"measures": ["allocations", "allocated", "temporary"]})
    show(browser, "out.html", "report", "in.json", "--measure", "allocations")
    assert listed(browser) == ["format", "format", "read_file"]
    assert browser.texts("#stacks td.number")[:4] == ["2,000", "2.0 KB", "1,500", "under 10 us"]
    assert browser.texts("#owners-heap td")[:2] == ["3,990 allocations", "format"]
    assert paste(browser, ["log"]) == {"log": (1, "2,000 allocations, 50.0%")}
    assert not re.search("leak|live|not freed", browser.find("body").text)
    assert paste(browser, ["main"])["main"][0] == 3
    with browser.narrowed(730):
        assert browser.find("#stacks td.code").rect["width"] > 180
        assert browser.find("html").get_property("scrollWidth") <= 730
    browser.find("#stacks th:nth-child(4) button").click()
    assert browser.texts("#stacks td:nth-child(4)") == ["1.0 s", "5.0 ms", "under 10 us"]
    show(browser, "out.html", "report", "in.json", "--measure", "allocated")
    assert browser.box("read_file (1.0 GB, 100.0%)") and listed(browser)[0] == "read_file"
