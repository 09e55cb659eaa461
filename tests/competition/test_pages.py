"""The report and the page of groups, in a real browser at a laptop's and a phone's width."""

import json

import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

from competition import dedupe
from tests.support import browser_at, sample_rows

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("size", [(1280, 720), (375, 740)])]
HOSTILE = "Isn’t </script><img src=x onerror=\"document.title='hit'\"> safe?"


def fits_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def is_in_view(item):
    return item.evaluate("""one => {
        const box = one.getBoundingClientRect();
        return one.contains(document.elementFromPoint(box.x + 5, box.y + 5));
    }""")


def shown_after_going_back(page, items):
    page.goto("about:blank")
    page.go_back()
    page.wait_for_function("document.getElementById('shown').textContent.includes(' of ')")
    return page.input_value("#words"), items.count()


def test_the_report(finished, size):
    out = finished / "out"
    metrics = json.loads((out / "metrics.json").read_bytes())
    scores = metrics["baselines"] | metrics["models"]
    with browser_at(out / "report.html", *size) as page:
        best = page.locator("#best strong").first.inner_text()
        assert scores[best]["log_loss"] == min(one["log_loss"] for one in scores.values())
        card = page.locator("#best").inner_text()
        assert f"{scores[best]['accuracy']:.1%}" in card
        assert f"{scores['constant']['log_loss']:.4f}" in card
        assert page.locator(".leading table small").first.is_visible()
        for chart in page.locator("img.shap").all():
            assert chart.bounding_box()["width"] > 320
        assert page.locator("img.shap").count() == 4
        assert page.locator(".leading td").first.bounding_box()["y"] < size[1]
        for table in page.locator(".thresholds").all():
            assert table.evaluate("one => one.parentNode.scrollWidth <= one.parentNode.clientWidth")
        for link in page.locator("nav a").all():
            assert page.locator(link.get_attribute("href")).count() == 1
        assert fits_the_width(page)
        assert page.locator("#mistakes .question").first.bounding_box()["width"] > 300

        rows = pd.read_parquet(out / "oof.parquet")
        cells = (
            page.locator(".thresholds").last.locator("tr").nth(1).locator("td").all_inner_texts()
        )
        called = rows["is_duplicate"], rows["final_stack"] >= float(cells[1])
        assert precision_score(*called) >= float(cells[0])
        assert recall_score(*called) == pytest.approx(float(cells[2]), abs=1e-3)
        assert cells[3].endswith(f"/ {called[1].sum()}")

        mistakes = page.locator("#mistakes article:visible")
        every = mistakes.count()
        page.evaluate("document.getElementById('mistakes').scrollTo(0, 5000)")
        page.fill("#words", "e")
        assert is_in_view(mistakes.first)
        page.fill("#words", "why")
        filtered = mistakes.count()
        assert 0 < filtered < every
        assert shown_after_going_back(page, mistakes) in {("why", filtered), ("", every)}


def test_the_page_of_groups(tiny_starter, tmp_path, size):
    texts = [row[1] for row in sample_rows()[1:30]] * 2 + [HOSTILE] * 2
    texts += ["Where is car 1?", "Where is car 2?"]
    dedupe(texts, ids=[f"q{n}" for n in range(len(texts))], report="groups.html", threshold=0.99)
    with browser_at(tmp_path / "groups.html", *size) as page:
        assert fits_the_width(page)
        assert page.locator("img").count() == 0
        last_column = page.locator(".group").first.locator(".why:last-child").all()
        corners = [cell.bounding_box()["x"] for cell in last_column]
        assert corners == [corners[0]] * 3, "the probabilities must stand under their heading"
        assert page.locator(".near-miss", has_text="car 1?").count() == 1
        assert "probability of 0." in page.locator(".near-miss", has_text="car 1?").text_content()
        page.fill("#words", "Group 1")
        assert page.locator(".group:not([hidden]) h3").all_inner_texts() == ["Group 1 of 2 rows"]
        page.fill("#words", "")
        page.evaluate("scrollTo(0, 2500)")
        page.fill("#words", "e")
        assert is_in_view(page.locator(".group:not([hidden])").first)
        page.fill("#words", "")
        page.evaluate("scrollTo(0, 900)")
        box = page.locator("#words").bounding_box()
        page.mouse.click(box["x"] + 50, box["y"] + box["height"] / 2)
        page.keyboard.type("ISN'T onerror")
        groups = page.locator(".group:not([hidden])")
        rows = [row.locator("td").all_text_contents()[:3] for row in groups.locator("tr").all()]
        assert rows[1:] == [["kept", "q58", HOSTILE], ["dropped", "q59", HOSTILE]]
        words, count = shown_after_going_back(page, groups)
        assert (count == 1) == bool(words)
