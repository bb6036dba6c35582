"""The flame graph and the HTML report, driven in a browser."""
import re
from pathlib import Path

import pytest

from support import harness, profiles
from support.browser import chromium
from support.profiles import HEAP, HOSTILE, SECOND, frame, process, row, step, write

pytestmark = pytest.mark.extended

PAGES = pytest.mark.parametrize("page", ["out.svg", "out.html"])
RATE = {"per_hour": {"bytes": 6000, "objects": 60}, "span_ns": 600 * SECOND}
ROWS = [row("malloc < fill_cache < main", 6000, 2, series=[6000] * 4),
        row(["malloc", frame("grow_list", file="list.c", line=12), "serve", "main"], 1000, 10,
            verdict="growing", evidence=RATE, series=[250, 500, 750, 1000]),
        row("malloc < parse(char*) < serve < main", 1000, 50),
        row("malloc < maybe < main", 2000, doubt="loss")]


@pytest.fixture(scope="module")
def browser():
    with chromium() as opened:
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
                         ("maybe", "only what may have been freed"), ("zebra", "nothing")]:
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
    browser.driver.execute_script(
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
    assert browser.texts("#shown") == ["2 of 4 stacks: 2.0 KB"]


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
        browser.driver.execute_script(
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


def test_the_controls_choose_space_and_certainty_in_every_part(browser):
    from selenium.webdriver.support.select import Select

    show_rows(browser, "out.html", [row("a", 300, space="slab"), row("c", 400, space="pages"),
                                    row("b", 100, space="slab", doubt="loss")])
    whole = width(browser, "all")
    for space, certainty, shares in [("slab", "", {"a": 0.75, "b": 0.25}),
                                     ("", "certain", {"a": 3 / 7, "c": 4 / 7}),
                                     ("", "uncertain", {"b": 1}), ("pages", "uncertain", {})]:
        Select(browser.find("#space")).select_by_value(space)
        Select(browser.find("#certainty")).select_by_value(certainty)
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
    with browser.narrowed(pixels):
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
