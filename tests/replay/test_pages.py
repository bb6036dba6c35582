"""The flame graph and the HTML report, driven in a browser."""
import re
from pathlib import Path

import pytest

from support import harness, profiles
from support.browser import chromium
from support.profiles import HOSTILE, SECOND, frame, row, write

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
