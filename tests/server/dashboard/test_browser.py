"""The page in headless Chromium, which must be on the PATH."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.server.cli.running import ZONAT
from tests.server.dashboard.scenes import EVERY_KIND, MARKUP, run
from zonat_server.dashboard import serve_page
from zonat_server.dashboard.view import View
from zonat_server.service.security import Security
from zonat_server.service.server import Server

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
expect = playwright.expect
expect.set_options(timeout=120_000)

MODEL = """
import pathlib, random, time

def simulate(params, seed):
    time.sleep(0.02 if pathlib.Path(__file__).with_name("hurry").exists() else 0.25)
    if seed % 6 == 0:
        raise ValueError("<b>diverged</b>")
    return sum((w - 1) ** 2 for w in params["w"]) + random.Random(seed).gauss(0, 0.3)
"""
STUDY = """
name = "live"
budget = 500
seed = 1
parameters.w = { size = 14, low = -5, high = 5 }
objective.python = "model.py:simulate"
"""


@contextmanager
def browsing(**options):
    """A page that must break no rule of its policy, open no dialog and ask for nothing beside itself."""
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, faults, asked = browser.new_page(**options), [], set()
        page.on("console", lambda note: "Failed to load" in note.text or faults.append(note.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: asked.add(request.url.partition("?")[0]))
        yield page
        assert not faults
        assert len({url for url in asked if not url.startswith("data:")}) == 1
        browser.close()


def all_pictures_load(page):
    return page.evaluate("Promise.all([...document.images].map((image) => image.decode())).then((all) => all.length)")


def test_a_live_run_refreshes_and_keeps_the_readers_place(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.toml").write_text(STUDY)
    command = [*ZONAT, "run", "study.toml", "--workers", "1", "--dashboard", "127.0.0.1:0"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process, browsing() as page:
        try:
            page.goto(next(found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))))
            expect(page.locator("#verdict")).to_contain_text("estimate")
            expect(page.locator(".tracks img")).to_have_count(14)
            cause = page.locator("details.cause")
            expect(cause.locator("summary")).to_contain_text("ValueError: <b>diverged</b>")

            cause.locator("summary").click()
            page.evaluate("document.getElementById('setting-rows').scrollTop = 60")
            page.evaluate("getSelection().selectAllChildren(document.querySelector('#farm h2'))")
            page.evaluate("document.getElementById('farm').scrollIntoView()")
            for _ in range(3):
                spent = page.locator(".facts b")
                expect(spent).not_to_have_text(spent.inner_text())
            assert cause.evaluate("(details) => details.open")
            assert page.evaluate("document.getElementById('setting-rows').scrollTop") == 60
            assert page.evaluate("getSelection().toString()") == "Is the farm healthy?"
            assert page.locator("#farm").bounding_box()["y"] == pytest.approx(0, abs=2)
            assert all_pictures_load(page) >= 15

            (tmp_path / "hurry").touch()
            process.stderr.read()
            assert process.wait() == 0
            expect(page.locator("#stale")).to_contain_text("does not answer")
            expect(page.locator("#verdict")).to_be_visible()
        finally:
            process.terminate()


def test_with_a_password_a_refreshed_page_is_the_same_as_a_fresh_one():
    credentials = {"username": "anyone", "password": "secret"}
    with (
        Server(None, security=Security("secret")) as server,
        serve_page(server, "127.0.0.1:0") as url,
        browsing(http_credentials=credentials) as page,
    ):
        page.goto(url.partition("?")[0] + "?show=all")
        study = server.client.create_study(MARKUP, EVERY_KIND, budget=80, method="random", seed=1)
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("#verdict")).to_contain_text("No answer yet")
        run(study, lambda params, seed: params["taps"] if seed % 3 else MARKUP, 40)
        expect(page.locator("#failures")).to_contain_text(MARKUP)
        run(study, lambda params, seed: params["taps"] if seed % 3 else "another cause", 40)
        expect(page.locator("#verdict")).to_contain_text("Gain over the start")
        patched = page.inner_html("main")
        page.reload()
        assert page.inner_html("main") == patched


@pytest.mark.parametrize("width", [380, 1280])
def test_a_report_is_whole_by_itself_and_fits_the_window(client, tmp_path, width):
    study = client.create_study("x" * 200, EVERY_KIND, budget=80, method="random", seed=1)
    run(study, lambda params, seed: params["taps"] if seed % 3 else MARKUP * 50, 80, worker="w" * 200)
    (tmp_path / "report.html").write_text(View(client, study.name).html(), "utf-8")
    with browsing(viewport={"width": width, "height": 800}) as page:
        page.goto((tmp_path / "report.html").as_uri())
        assert all_pictures_load(page) == 7
        assert page.evaluate("document.documentElement.scrollWidth") == width
        expect(page.locator("section").first).to_have_css("border-radius", "10px")
