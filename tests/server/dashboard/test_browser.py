"""The page in headless Chromium, which must be on the PATH."""

import dataclasses
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.server.cli.running import ZONAT, serving
from tests.server.dashboard.scenes import EVERY_KIND, MARKUP, PLANE, bowl, front_of, run
from tests.server.service.certificates import self_signed
from zonat_client import Choice, Float, Study, connect
from zonat_server.dashboard import rationing, serve_page
from zonat_server.dashboard.view import View
from zonat_server.service.security import Security
from zonat_server.service.server import Server

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")]
expect = playwright.expect
expect.set_options(timeout=120_000)

ANY_PORT = "127.0.0.1:0"
LAYOUT_FAULTS = Path(__file__).with_name("layout_faults.js").read_text()
TOPS = (
    "[...document.querySelectorAll('h2, #setting, #slices, #tracks, #counts')].map((e) => e.getBoundingClientRect().y)"
)
MODEL = """
import pathlib, random, time

def simulate(params, seed):
    time.sleep(0.02 if pathlib.Path(__file__).with_name("hurry").exists() else 0.25)
    if params["w"][0] > 1.5:
        raise ValueError("<b>diverged</b>")
    return sum((w - 1) ** 2 for w in params["w"]) + random.Random(seed).gauss(0, 0.3)
"""
STUDY = """
name = "live"
budget = 500
seed = 1
method = "random"
parameters.w = { size = 14, low = -5, high = 5 }
objective.python = "model.py:simulate"
"""


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"]
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(rationing, "REST", 0)
    with Server(None) as server:
        yield server


@contextmanager
def browsing(browser, width=1280, **options):
    """A page that must break no rule of its policy, open no dialog and ask for nothing beside itself."""
    with browser.new_page(viewport={"width": width, "height": 800}, **options) as page:
        faults, asked = [], set()
        page.on("console", lambda note: "Failed to load" in note.text or faults.append(note.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: asked.add(request.url.partition("?")[0]))
        yield page
        assert not faults
        assert len({url for url in asked if not url.startswith("data:")}) == 1


def printed_link(process):
    return next(found[0] for line in process.stderr if (found := re.search(r"https?://\S+", line)))


def open_report(page, client, name, folder):
    (folder / "report.html").write_text(View(client, name).html(), "utf-8")
    page.goto((folder / "report.html").as_uri())


def test_the_page_of_zonat_run_refreshes_and_keeps_the_readers_place(browser, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "study.toml").write_text(STUDY)
    command = [*ZONAT, "run", "study.toml", "--workers", "1", "--dashboard", ANY_PORT]
    with (
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process,
        browsing(browser) as page,
    ):
        try:
            page.goto(printed_link(process))
            expect(page.locator("#verdict")).to_contain_text("estimate")
            expect(page.locator("#tracks path.line")).to_have_count(14)
            cause = page.locator("details.cause")
            expect(cause.locator("summary")).to_contain_text("ValueError: <b>diverged</b>")

            cause.locator("summary").click()
            page.evaluate("document.getElementById('setting-rows').scrollTop = 40")
            page.evaluate("getSelection().selectAllChildren(document.querySelector('#progress h2'))")
            page.evaluate("document.getElementById('progress').scrollIntoView()")
            for _ in range(3):
                spent = page.locator(".facts b")
                expect(spent).not_to_have_text(spent.inner_text())
            assert cause.evaluate("(details) => details.open")
            assert page.evaluate("document.getElementById('setting-rows').scrollTop") == 40
            assert page.evaluate("getSelection().toString()") == "Would more budget help?"
            assert page.locator("#progress").bounding_box()["y"] == pytest.approx(0, abs=2)

            (tmp_path / "hurry").touch()
            process.stderr.read()
            assert process.wait() == 0
            expect(page.locator("#stale")).to_contain_text("does not answer")
            expect(page.locator("#verdict")).to_be_visible()
        finally:
            process.terminate()


def test_opened_by_its_printed_link_it_outlives_a_hang_and_a_restart(browser, tmp_path):
    def serve(dashboard):
        return serving("--db", tmp_path / "z.db", "--dashboard", dashboard, stderr=subprocess.PIPE)

    with browsing(browser) as page:
        stale = page.locator("#stale")
        with serve(ANY_PORT) as (process, address), connect(address) as client:
            run(client.create_study("s", PLANE, budget=50, method="random"), bowl, 5)
            page.clock.install()
            page.goto(link := printed_link(process))
            page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)
            page.evaluate("refresh()")
            process.send_signal(signal.SIGSTOP)
            page.clock.run_for(14_000)  # the page's own clock, so that a slow machine does not count
            assert "figures are stale" in stale.inner_text()
            page.clock.resume()
            process.send_signal(signal.SIGCONT)
            expect(stale).to_be_hidden()
        expect(stale).to_contain_text("does not answer")
        with serve(urlsplit(link).netloc) as (process, address), connect(address) as client:
            run(client.study("s"), bowl, 5)
            expect(page.locator(".facts")).to_contain_text("10 of 50")
            expect(stale).to_be_hidden()


def test_over_tls_a_link_with_a_key_outlives_a_restart(browser, tmp_path):
    security, listen = Security("secret", *self_signed(tmp_path)), ANY_PORT
    with browsing(browser, ignore_https_errors=True) as page:
        for done in (5, 10):
            with Server(tmp_path / "z.db", security=security) as server, serve_page(server, listen, study="s") as link:
                run(server.client.create_study("s", PLANE, budget=50, method="random"), bowl, 5)
                if listen == ANY_PORT:
                    assert re.match("https://.*key=", link)
                    listen = urlsplit(link).netloc
                    page.goto(link)
                expect(page.locator(".facts")).to_contain_text(f"{done} of 50")
                expect(page.locator("#stale")).to_be_hidden()
            expect(page.locator("#stale")).to_contain_text("stale")


def test_with_a_password_a_refreshed_page_is_the_same_as_a_fresh_one(browser):
    credentials = {"username": "anyone", "password": "secret"}
    with (
        Server(None, security=Security("secret")) as server,
        serve_page(server, ANY_PORT, with_key=False) as url,
        browsing(browser, http_credentials=credentials) as page,
    ):
        assert "key" not in url
        page.goto(f"{url}?show=all")
        study = server.client.create_study(MARKUP, EVERY_KIND, budget=80, method="random", seed=1)
        page.get_by_role("link", name=MARKUP).click()
        expect(page.locator("#verdict")).to_contain_text("No answer yet")
        run(study, lambda params, seed: params["taps"] if seed % 3 else MARKUP, 40)
        expect(page.locator("#failures")).to_contain_text(MARKUP)
        run(study, lambda params, seed: params["taps"] if seed % 3 else "another cause", 40)
        expect(page.locator("#title")).to_contain_text("finished")
        patched = page.inner_html("main")
        page.reload()
        assert page.inner_html("main") == re.sub(r' style="[^"]*"', "", patched)


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_jumps_while_a_study_searches_and_confirms(browser, server, width):
    study = server.client.create_study("s", PLANE | {"idle": Float(0, 1)}, budget=120, seed=1)
    run(study, bowl, 1)
    with serve_page(server, ANY_PORT, study="s") as url, browsing(browser, width) as page:
        out = study.ask(2, worker="node")
        page.goto(url)
        tops = page.evaluate(TOPS)
        for count in (7, 1, 12, 3, 25, 2, 20, 40, *[3] * 9):
            for trial in out:
                study.fail(trial, "diverged") if trial.id == 30 else study.tell(trial, bowl(trial.params, trial.seed))
            if not (out := study.ask(count, worker=f"node {count}")):
                break  # the final verdict takes the room that it needs
            page.evaluate("refresh()")
            expect(page.locator(".facts b")).to_have_text(str(study.status().evaluations))
            assert page.evaluate(TOPS) == pytest.approx(tops, abs=1)
        assert study.status().finished


def test_a_selected_figure_and_the_readers_place_hold_when_the_page_grows(browser, server, monkeypatch):
    study = server.client.create_study("s", PLANE, budget=500, method="random", seed=1)
    run(study, bowl, 20)
    with serve_page(server, ANY_PORT, study="s") as url, browsing(browser, 390) as page:
        page.goto(url)
        page.evaluate("getSelection().selectAllChildren(document.querySelectorAll('#counts dd')[1])")
        page.evaluate("document.getElementById('progress').scrollIntoView()")
        best = dataclasses.replace(study.best(), note="A note of several lines. " * 9)
        monkeypatch.setattr(Study, "best", lambda _: best)
        run(study, bowl, 20)
        expect(page.locator("#answer-note")).to_be_visible()
        assert page.locator("#progress").bounding_box()["y"] == pytest.approx(0, abs=1)
        assert page.evaluate("getSelection().toString()") == "20"
        expect(page.locator("#stale")).to_contain_text("selected is held")
        page.evaluate("getSelection().empty()")
        expect(page.locator("#counts dd").nth(1)).to_have_text("40")


def test_a_point_of_a_reports_front_is_chosen_by_mouse_and_by_keyboard(browser, client, monkeypatch, tmp_path):
    front = front_of([0.25, 1.25, 2.25, 4.25], goals := ["minimize cost", "maximize service"])
    monkeypatch.setattr(Study, "front", lambda _: front)
    monkeypatch.setattr(Study, "best", lambda _: front[1])
    client.create_study("s", PLANE, budget=50, goal=goals).add({"x": 0, "y": 0}, {"cost": 1, "service": 1})
    with browsing(browser, java_script_enabled=False) as page:
        open_report(page, client, "s", tmp_path)
        shown = page.locator(".answer:visible")
        expect(shown).to_contain_text("Answer 2 of 4, the knee")
        page.locator("#front").scroll_into_view_if_needed()
        box = page.locator("circle.of-4").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(shown).to_contain_text("x4.25")
        page.keyboard.press("ArrowLeft")
        expect(shown).to_contain_text("x2.25")
        expect(page.locator("circle.of-3")).to_have_css("fill", "rgb(224, 130, 20)")


def test_the_choice_holds_while_the_front_changes(browser, server, monkeypatch):
    front = front_of([1.0, 2.0, 3.0], goals := ["minimize cost", "maximize service"])
    monkeypatch.setattr(Study, "front", lambda _: front)
    monkeypatch.setattr(Study, "best", lambda _: front[0])
    study = server.client.create_study("s", PLANE, budget=50, goal=goals)
    study.add({"x": 0, "y": 0}, {"cost": 1, "service": 1})
    with serve_page(server, ANY_PORT, study="s") as url, browsing(browser) as page:
        page.goto(url)
        page.get_by_role("radio", name="2").check()
        for points, answer, x in (([0.0, 0.5, 1.0, 2.0, 3.0], "4 of 5", 2.0), ([0.0, 1.0, 2.1, 4.0], "3 of 4", 2.1)):
            front[:] = front_of(points, goals)
            study.add({"x": 0, "y": 0}, {"cost": 1, "service": 1})
            expect(page.locator(".answer:visible")).to_contain_text(re.compile(rf"Answer {answer}.*x{x:g}y", re.S))
            expect(page.locator("#picks :checked")).to_be_focused()


@pytest.mark.parametrize("width", [390, 770, 1110])
def test_nothing_is_cut_off_broken_or_too_small(browser, server, monkeypatch, width):
    def simulate(params, seed):
        cost = 2.53072e9 * (1 + params["taps"] + seed % 7 / 9)
        return {"cost": cost, "service": 1e-9 * (seed % 5), "wait": -cost} if seed % 3 else MARKUP * 50

    space = EVERY_KIND | {"a_long_name_" * 5: Float(-1.23456e-9, 1.23456e12), "kind": Choice(["a" * 90, "b"])}
    terms = {"goal": "minimize cost", "constraints": ["service <= 1.5e-8"], "scenarios": ["winter" * 9, 2.5e-9]}
    run(server.client.create_study("x" * 200, space, budget=60, seed=1, **terms), simulate, 40, worker="w" * 200)
    server.client.study("x" * 200).ask(worker="w" * 200)
    run(server.client.create_study("stopped", PLANE, budget=10**9), lambda params, seed: "KeyError: -1.5e-08", 8)
    front = front_of([at / 4 for at in range(20)])
    study = server.client.create_study("front", PLANE, budget=500, goal=[goal.goal for goal in front[0].goals])
    study.add({"x": 0, "y": 0}, dict.fromkeys(study.needed, 1.0))
    monkeypatch.setattr(Study, "front", lambda _: front)
    with serve_page(server, ANY_PORT) as url, browsing(browser, width) as page:
        for query in ("show=all", f"study={'x' * 200}", "study=stopped", "study=front", f"study={'y' * 200}"):
            page.goto(f"{url}?{query}")
            page.evaluate("document.querySelectorAll('details').forEach((details) => (details.open = true))")
            assert page.evaluate(LAYOUT_FAULTS) == [], query


def test_numbers_show_the_digits_that_matter(browser, client, monkeypatch, tmp_path):
    study = client.create_study("s", PLANE, budget=40, method="random", seed=1)
    run(study, bowl, 40)
    best = dataclasses.replace(study.best(), start_value=2.53072e9)
    monkeypatch.setattr(Study, "best", lambda _: best)
    with browsing(browser) as page:
        for gain, width, shown in ((2.5e9, 3e9, r"2\.5e\+09 95%"), (1e3 / 3, 1e-13, r"333\.333 No noise seen")):
            best = dataclasses.replace(best, gain=gain, gain_interval=(gain - width / 2, gain + width / 2))
            open_report(page, client, "s", tmp_path)
            verdict = " ".join(page.inner_text("#verdict").split())
            assert re.search(rf"Gain over the start {shown}.* The start gave 2\.53072e\+09", verdict)


def test_an_unknown_study_gets_a_page_that_becomes_the_studys(browser, server):
    with serve_page(server, ANY_PORT, study=MARKUP) as url, browsing(browser) as page:
        assert page.goto(url).status == 404
        expect(page.locator("main")).to_contain_text(f"no study named {MARKUP}")
        expect(page.get_by_role("link", name="See all studies")).to_be_visible()
        server.client.create_study(MARKUP, PLANE, budget=50)
        expect(page.locator("#verdict")).to_contain_text("No answer yet")
        expect(page).to_have_title(f"{MARKUP} · zonat")
