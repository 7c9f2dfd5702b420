import pytest

from tests.server.cli.running import refusal, zonat
from tests.server.dashboard.scenes import PLANE, bowl, run, text
from zonat_server.service.server import Server


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Server("zonat.db") as server:
        run(server.client.create_study("étude", PLANE, budget=30, method="random"), bowl, 30)
        yield server


def test_the_file_and_the_server_give_the_same_report(server, tmp_path):
    assert zonat("report", "étude", "-o", "file.html").stdout == ""
    assert zonat("report", "étude", "--server", server.address).exit_code == 0
    pages = [(tmp_path / name).read_text("utf-8") for name in ("file.html", "report.html")]
    pages.append(zonat("report", "étude", "-o", "-").stdout)
    assert "étude finished 30 of 30 evaluations" in text(pages[0])
    assert len({page.partition("<h1>")[2].strip() for page in pages}) == 1


def test_a_mistake_costs_no_file(server, tmp_path):
    (tmp_path / "old.html").write_text("kept")
    assert "no study named 'none'" in refusal("report", "none", "-o", "old.html")
    assert "not an HTML file" in refusal("report", "étude", "-o", "zonat.db")
    assert "cannot write" in refusal("report", "étude", "-o", "nowhere/report.html")
    assert (tmp_path / "old.html").read_text() == "kept"
