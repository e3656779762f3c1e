"""The page in real Chromium, which must be on PATH."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import made_up
from tests.explorer.conftest import MARKUP, photo_row
from tests.search.conftest import scene, write_library  # noqa: F401

pytestmark = pytest.mark.slow
OFF_THE_NETWORK = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFF_THE_NETWORK)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or if anything is asked of another site."""
    page, errors, urls = browser.new_page(viewport={"width": 1400, "height": 800}), [], []
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


def test_filters_live_in_the_url_and_the_history(page, client):
    page.goto(client.url)
    expect(page.locator("#count")).to_have_text("4 images")
    page.get_by_title("person ride horse").click()
    expect(page.locator(".tile")).to_have_count(2)
    expect(page.locator("#objects .facet")).to_have_text(["horse2", "person2"])
    page.reload()
    expect(page.locator(".chip")).to_have_text("person ride horse")
    expect(page.locator(".tile")).to_have_count(2)
    page.go_back()
    expect(page.locator(".tile")).to_have_count(4)


def test_the_graph_is_linked_to_the_boxes_and_the_slider(page, client):
    page.goto(client.url)
    page.locator(".tile a").first.click()
    expect(page.locator("#caption")).to_have_text("a man rides a horse")
    frame, horse = page.locator("#frame").bounding_box(), page.locator(".box", has_text="horse")
    box = horse.bounding_box()
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(220 / 640, abs=0.005)
    assert (box["y"] - frame["y"]) / frame["height"] == pytest.approx(100 / 480, abs=0.005)
    page.locator(".node", has_text="ride").hover()
    expect(page.locator(".box.lit")).to_have_text(["person 1 99%", "horse 90%"])
    page.locator(".box", has_text="person 2").hover()
    expect(page.locator(".node.lit text")).to_have_text(["horse", "person 2", "next to"])
    page.locator("#score").fill("0.78")
    expect(page.locator(".node text")).to_have_text(["person 1", "horse", "ride"])
    page.reload()
    expect(page.locator(".box")).to_have_count(2)


def test_the_keyboard_alone_is_enough(page, client):
    page.goto(client.url)
    expect(page.locator(".tile")).to_have_count(4)
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("dl")).to_contain_text("b.jpg")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#scene")).to_contain_text("No objects were found")
    page.keyboard.press("Escape")
    expect(page.locator(".tile a").nth(2)).to_be_focused()
    page.keyboard.press("m")
    expect(page.locator(".chip")).to_have_text("Like this image")
    expect(page.locator(".tile")).to_have_count(3)
    page.keyboard.press("o")
    expect(page.locator("summary")).to_have_text("truncated1")
    page.keyboard.press("/")
    expect(page.locator("#query")).to_be_focused()


def test_names_labels_and_captions_stay_text(page, client):
    page.goto(client.url)
    page.locator(".tile a", has_text=MARKUP).click()
    for place in ("#caption", "dl", "#boxes", ".graph", ".edge", "#objects", "#relationships"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    page.locator(".edge").click()
    expect(page.locator(".chip")).to_contain_text(MARKUP)
    expect(page.locator(".tile")).to_have_count(1)
    page.locator("#show-overview").click()
    expect(page.locator("details")).to_contain_text(MARKUP)
    expect(page.locator("b")).to_have_count(0)


def test_empty_and_failed_views_say_what_to_do(page, client, photos):
    page.goto(f"{client.url}?object=unicorn")
    (photos / "a.jpg").unlink()
    page.get_by_text("Clear the filters").click()
    page.get_by_text("File not available").click()
    expect(page.locator("#warning")).to_contain_text("No such file")
    page.goto(f"{client.url}?image=0")
    expect(page.locator("#scene")).to_contain_text("not in the output")
    page.locator("#close").click()
    page.route("**/api/**", lambda route: route.abort())
    page.get_by_title("person ride horse").click()
    expect(page.locator("#end")).to_contain_text("still running")


def test_a_growing_output_scrolls_and_announces_new_images(page, serve, tmp_path, photos):
    output = made_up.write_output(tmp_path / "out", [])
    page.goto(serve(output).url)
    expect(page.locator("#end")).to_contain_text("No images yet")
    made_up.write_output(output, [made_up.result(f"/gone/{n}.jpg") for n in range(70)])
    expect(page.locator(".tile")).to_have_count(60)
    page.locator("#end").scroll_into_view_if_needed()
    expect(page.locator(".tile")).to_have_count(70)
    made_up.write_output(output, [photo_row(photos, "new.jpg")])
    page.get_by_text("1 new image").click()
    expect(page.locator("#count")).to_have_text("71 images")


def test_the_search_box(page, serve, write_library, tmp_path):  # noqa: F811
    page.goto(serve(write_library(tmp_path / "out")).url)
    page.get_by_placeholder("Describe a photo").fill("someone surfing at sea")
    page.keyboard.press("Enter")
    expect(page.locator(".tile").first).to_contain_text("a surfer on a wave")
    expect(page).to_have_url(re.compile(r"\?q=someone\+surfing"))
