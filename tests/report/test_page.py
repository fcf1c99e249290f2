"""The HTML report, in real Chromium."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from jitwarm.cli.report import report

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
VERSION_1 = Path(__file__).parents[1] / "data" / "version-1.jsonl"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if CHROMIUM is None:
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def show(browser, tmp_path):
    """Open the report of a log, or of a list of events. The page must ask for nothing and complain of nothing."""
    page = browser.new_page(viewport={"width": 1200, "height": 900}, offline=True)
    complaints, requests = [], []
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    html = tmp_path / "report.html"

    def show(log):
        if not isinstance(log, Path):
            text = "".join(json.dumps({"version": 1, "outcome": "compile"} | event) + "\n" for event in log)
            (log := tmp_path / "log").write_text(text)
        assert CliRunner().invoke(report, [str(log), "--html", str(html)], catch_exceptions=False).exit_code == 0
        page.goto(html.as_uri())
        return page

    yield show
    page.close()
    assert (complaints, requests) == ([], [html.as_uri()])


def column(page, number):
    return page.locator(f"#rows td:nth-child({number})").all_inner_texts()


def frame(page, name):
    return page.locator("#flame").get_by_label(name, exact=True)


def point_at(page, lane, share, depth=0):
    box = page.locator("canvas").nth(lane).bounding_box()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + 17 * depth + 8)


def test_the_page_has_the_totals_the_misses_and_their_manifest_lines(show):
    page = show(VERSION_1)
    assert page.locator("#totals b").all_inner_texts() == ["4.25 s", "188 ms", "2.00 s", "2", "1", "1", "1", "3"]
    assert "a ctypes function 1 signature" in page.inner_text("#unstored")
    assert "points has 3 types" in page.inner_text("#varied")
    assert "points: a strided view" in page.inner_text("#misses")
    assert page.input_value("#manifest").endswith(
        "- (array(float64, 2d, A), int64)\n      - (float32[:, ::1], int64)\n"
    )
    page.click("#copy")
    page.focus("#filter")
    page.keyboard.press("ControlOrMeta+V")
    assert page.input_value("#filter").split() == page.input_value("#manifest").split()


def test_the_table_sorts_and_filters(show):
    page = show(VERSION_1)
    assert column(page, 5)[:3] == ["2.00 s", "1.50 s", "750 ms"]
    page.get_by_role("button", name="Own").click()
    assert column(page, 6)[:2] == ["1.50 s", "1.25 s"]
    page.get_by_role("button", name="Function").click()
    ascending = column(page, 1)
    page.get_by_role("button", name="Function").click()
    assert ascending == sorted(ascending) == column(page, 1)[::-1]
    page.check("#helpers")
    assert column(page, 1)[0].startswith("numba.np")
    page.fill("#filter", "STRIDED")
    assert column(page, 2) == ["(array(float64, 2d, A), int64)"]


def test_a_long_signature_is_folded(show):
    signature = f"({'float64[::1], ' * 200})"
    page = show([{"function": "m:f", "signature": signature, "miss": True}])
    assert all(page.locator(part).bounding_box()["height"] < 80 for part in ("#rows tr", "#misses li"))
    page.click("#rows summary")
    assert column(page, 2)[0].strip() == signature


def test_the_timeline_has_a_lane_for_each_process_and_zooms(show):
    page = show(VERSION_1)
    assert page.locator("#lanes .lane > span").all_inner_texts() == ["pid 12 build", "pid 12 web", "pid 13 web"]
    pixel = "canvas => [...canvas.getContext('2d').getImageData(canvas.width * 0.85, 2, 1, 1).data]"
    assert page.locator("canvas").nth(1).evaluate(pixel) == [0xEE, 0x84, 0x68, 0xFF]
    point_at(page, 1, 0.8)
    assert "a strided view" in page.inner_text("#tip")
    point_at(page, 0, 0.06)
    page.mouse.down()
    point_at(page, 0, 0.18)
    page.mouse.up()
    point_at(page, 0, 0.9, depth=1)
    page.mouse.down()
    page.mouse.up()
    assert column(page, 1) == ["geo.distance:norm"] * 2
    page.check("#align")
    point_at(page, 1, 0.4)
    assert "a strided view" in page.inner_text("#tip")


def test_the_flame_graph_nests_compiles_in_passes_and_zooms(show):
    page = show(VERSION_1)
    whole, norm = frame(page, "all").bounding_box(), frame(page, "geo.distance:norm").first
    assert norm.bounding_box()["width"] / whole["width"] == pytest.approx(0.75 / 4.4375, abs=0.002)
    norm.click()
    assert page.locator("#flame button").all_inner_texts() == [
        "all",
        "geo.distance:pairwise",
        "nopython_type_inference",
        "geo.distance:norm",
        "nopython_type_inference",
        "numba.np.arraymath:array_sum.<locals>.impl",
    ]
    assert norm.bounding_box()["width"] == whole["width"]
    page.click("#flame-reset")
    assert frame(page, "geo.io:parse").is_visible()


def test_names_and_reasons_stay_text(show):
    markup = "</script></textarea><!--<script><img src=x> &amp; $data \\ \u2028 é"
    texts = dict.fromkeys(("function", "host", "thread", "call_site", "unstored"), markup)
    entry = f"  - function: m:f\n    defaults: [{json.dumps(markup)}]\n    signatures: [(int64)]"
    event = texts | {"seconds": 1, "miss": True, "reasons": [{"text": markup}], "passes": [[markup, 0, 1]]}
    event |= {"assumed": [markup], "unwarmed": True}
    event |= {"parameters": [markup]}
    page = show([event | {"signature": str(n), "types": [markup + str(n)], "entry": entry * n} for n in range(2)])
    point_at(page, 0, 0.5)
    for part in ("#tip", "#lanes", "#flame", "#rows", "#varied", "#misses", "#unwarmed", "#unstored", "#assumed"):
        assert markup in page.text_content(part)
    assert markup in page.text_content("#uncovered") and page.locator("#other").is_visible()
    assert markup.partition(" &amp;")[0] in page.input_value("#manifest")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


@pytest.mark.parametrize("events", [[], [{"function": "m:f", "outcome": "refused"}]], ids=["empty", "instant"])
def test_a_log_with_no_time_in_it_still_makes_a_page(show, events):
    page = show(events)
    assert len(column(page, 1)) == len(events)
    assert "NaN" not in page.inner_text("body")


@pytest.mark.slow
def test_a_hundred_thousand_events_make_a_small_document_in_which_each_can_be_found(show):
    page = show(
        {"function": f"m:f{n % 1000}", "signature": f"(t{n},)", "pid": n % 200, "time": n, "seconds": 0.5}
        for n in range(100_000)
    )
    assert page.locator("*").count() < 2000
    assert "100,000 compiles" in page.inner_text("#totals")
    page.get_by_role("button", name="Show more (99,980 left)").click()
    assert len(column(page, 1)) == 120
    page.fill("#filter", "(t99999,)")
    assert column(page, 1) == ["m:f999"]
    frame(page, "100 narrower").first.click()
    assert frame(page, "m:f0").is_visible()
