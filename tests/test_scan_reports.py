"""What a scan takes in and leaves behind: zip files, links, extracts, reports and interruptions."""

import base64
import csv
import io
import json
import os
import re
import shutil
import signal
import struct
import zipfile

import numpy as np
import PIL.Image
import pytest

import redjax
from benchmarks import checks_places as places
from redjax.data import samples
from redjax.scanning import scanner, sources
from tests.files import dicom, save, save_dicom

ZIP = places.small_zip()
TINY = np.arange(256, dtype=np.uint8).reshape(16, 16) // 8
PLAIN = places.png(TINY)


@pytest.fixture(scope="module")
def model():
    return redjax.load("spatial")


def zipped(members, method=zipfile.ZIP_DEFLATED):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", method, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return output.getvalue()


def test_bytes_are_scanned_as_their_file_is(tmp_path, model):
    (tmp_path / "a.png").write_bytes(PLAIN + ZIP)
    by_path, by_bytes = redjax.scan([tmp_path / "a.png", PLAIN + ZIP], model)
    assert by_path | {"path": "<bytes 2>"} == by_bytes
    (finding,) = by_bytes["findings"]
    assert (finding["check"], finding["offset"], finding["bytes"]) == (
        "structure",
        len(PLAIN),
        len(ZIP),
    )
    assert [row["verdict"] for row in redjax.scan(b"", model)] == ["error"]


def test_zip_files_are_scanned_inside(cli, tmp_path):
    inner = zipped({"../IM1": PLAIN + ZIP, "notes.txt": b"stray"})
    (tmp_path / "a.zip").write_bytes(zipped({"b/c.png": PLAIN, "d.zip": inner, "e/": b""}))
    status, output, messages = cli("scan", tmp_path, "--json")
    rows = [
        (row["path"].removeprefix(str(tmp_path)), row["verdict"])
        for row in map(json.loads, output.splitlines())
    ]
    assert (status, rows) == (1, [("/a.zip!b/c.png", "unsure"), ("/a.zip!d.zip!../IM1", "stego")])
    assert "1 passed over" in messages


def test_a_zip_file_past_a_limit_is_refused_before_it_is_unpacked(model, monkeypatch):
    small = zipped({"a.png": PLAIN})
    entry = small.index(b"PK\1\2")
    large = small[: entry + 24] + struct.pack("<I", 10**9) + small[entry + 28 :]
    locked = small[: entry + 8] + b"\1" + small[entry + 9 :]
    deep = small
    for _ in range(sources.MOST_DEPTH):
        deep = zipped({"a.zip": deep})
    monkeypatch.setattr(sources, "MOST_MEMBERS", 5)
    cases = {
        large: "error: it expands to 1,000,000,000 bytes",
        deep: "error: it lies within 3 zip files",
        zipped(dict.fromkeys("abcdef", PLAIN)): "error: it holds 6 files",
        small[:-30]: "error: it is a damaged zip file",
        locked: "unsure: it is encrypted",
        zipped({"a.png": PLAIN}, zipfile.ZIP_BZIP2): "unsure: its zip file uses another method",
    }
    for row, start in zip(redjax.scan(cases, model), cases.values(), strict=True):
        assert f"{row['verdict']}: {row['reason']}".startswith(start)


def test_a_link_that_leads_nowhere_is_an_error(cli, tmp_path):
    (tmp_path / "share").symlink_to(tmp_path / "not mounted")
    status, output, _ = cli("scan", tmp_path)
    assert status == 2
    assert "not mounted, which cannot be reached" in output


def test_extracts_are_private_under_their_own_names_and_nothing_else_shows_content(cli, tmp_path):
    secret = b"Jane Roe was here on Monday"
    (tmp_path / "a.png").write_bytes(PLAIN + secret)
    (tmp_path / "b.png").write_bytes(PLAIN + zipped({"../../run.png": PLAIN}))
    command = "scan", tmp_path, "--json", "--extract", tmp_path / "found", "--force"
    reports = "--csv", tmp_path / "r.csv", "--html", tmp_path / "r.html"
    first, again = (cli(*command, *reports)[1] for _ in range(2))
    names = [json.loads(line)["findings"][0]["extracted"] for line in first.splitlines()]
    assert first == again
    assert sorted(names) == sorted(path.name for path in (tmp_path / "found").iterdir())
    assert all(re.fullmatch(r"[0-9a-f]{16}-1\.bin", name) for name in names)
    path = tmp_path / "found" / names[0]
    assert path.read_bytes() == secret
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert "Jane" not in first + reports[1].read_text() + reports[3].read_text()
    path.write_bytes(b"an analyst's edit")
    status, _, messages = cli(*command[:-1])
    assert (status, path.read_bytes()) == (2, b"an analyst's edit")
    assert "--force" in messages


def test_an_interrupted_scan_keeps_its_reports_and_goes_on(cli, tmp_path, monkeypatch):
    for number in range(20):
        (tmp_path / f"{number:02}.png").write_bytes(PLAIN + bytes(number))
    command = "scan", tmp_path, "--csv", tmp_path / "r.csv", "--html", tmp_path / "r.html"
    printed = []

    def stop_at_the_fifth(text):
        printed.append(text)
        if len(printed) == 5:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr("redjax.cli.scanning.say", stop_at_the_fifth)
        assert cli(*command)[0] == 128 + signal.SIGTERM
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 1 + 5
    assert "has not finished" in (tmp_path / "r.html").read_text()
    assert "--force" in cli(*command, "--false-alarm", 0.05)[2]

    (tmp_path / "01.png").write_bytes(PLAIN + ZIP)
    scanned, inspect = [], scanner.inspect
    monkeypatch.setattr(scanner, "inspect", lambda *given: scanned.append(1) or inspect(*given))
    status, output, _ = cli(*command)
    assert (status, len(output.splitlines()), len(scanned)) == (1, 20, 16)
    resumed = [(tmp_path / name).read_text() for name in ("r.csv", "r.html")]
    assert not list(tmp_path.glob(".*"))
    assert "--force" in cli(*command)[2]
    cli(*command, "--force")
    assert resumed == [(tmp_path / name).read_text() for name in ("r.csv", "r.html")]


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    picture = PIL.Image.fromarray(samples.picture("rocket.jpg")[..., 0])
    cover = np.array(picture.resize((256, 256), PIL.Image.BILINEAR))
    save(folder / "=1+1<script>\x1b[2J\n.png", cover)
    stego = redjax.embed(cover, "lsbm", 0.4)
    save_dicom(folder / "z.dcm", dicom(stego[None], 8, patient="PATIENT7"))
    files = {
        "tail.png": PLAIN + ZIP,
        "note.jpg": places.jpeg(TINY, comment=ZIP),
        "cut.png": PLAIN[:50],
    }
    files |= {"small1.png": PLAIN, "small2.png": PLAIN, "moving.gif": places.saved(TINY, "GIF")}
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return folder


def _picture_sizes(page):
    urls = re.findall(r"base64,([^\"]*)", page)
    return [PIL.Image.open(io.BytesIO(base64.b64decode(url))).size for url in urls]


def test_reports_keep_names_as_text_and_leave_out_patients(cli, archive, tmp_path, monkeypatch):
    monkeypatch.chdir(archive)
    table, report = tmp_path / "r.csv", tmp_path / "r.html"
    output = cli("scan", ".", "--csv", table, "--html", report)[1]
    assert "\x1b" not in output
    assert len(output.splitlines()) == 8
    rows = list(csv.DictReader(io.StringIO(table.read_text())))
    assert rows[0]["path"] == "'=1+1<script>\\x1b[2J\\n.png"
    assert list(rows[0])[:4] == ["path", "verdict", "score", "reason"]
    assert rows[-2]["findings"].startswith("structure: a zip archive")
    assert re.fullmatch(r"spatial \w{12}; jpeg \w{12}", rows[0]["models"])
    page = report.read_text()
    assert f"redjax {rows[0]['version']}, with {rows[0]['models'][:20]}" in page
    assert page.index("z.dcm") < page.index("&lt;script&gt;\\x1b")
    assert not re.search("<script|PATIENT7|Hidden|https?:", page)
    assert _picture_sizes(page) == [(8, 8)]
    assert "--force" in cli("scan", ".", "--html", report)[2]
    assert cli("scan", ".", "--html", "z.dcm", "--force")[0] == 2
    cli("scan", ".", "--html", report, "--pixels", "--force")
    assert _picture_sizes(report.read_text()) == [(64, 64), (256, 256)]


@pytest.mark.skipif(not shutil.which("chromedriver"), reason="Chromium is not installed")
def test_the_report_filters_in_a_browser(archive, tmp_path):
    webdriver = pytest.importorskip("selenium.webdriver")
    redjax.scan(archive, html=tmp_path / "r.html")
    options = webdriver.ChromeOptions()
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync" + " no-sandbox" * (os.geteuid() == 0)
    for flag in flags.split():
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get((tmp_path / "r.html").as_uri())

        def shown(selector, *clicks):
            for name in clicks:
                browser.find_element("css selector", f"label:has(#{name})").click()
            elements = browser.find_elements("css selector", selector)
            return [each.text.rpartition("/")[2] for each in elements if each.is_displayed()]

        assert shown("h2") == ["Stego", "Unsure", "Error", "Clean"]
        assert shown("article b") == ["note.jpg", "tail.png", "z.dcm"]
        assert browser.find_element("tag name", "img").get_property("naturalWidth") == 8
        assert shown("article b, summary", "by-structure") == ["tail.png"]
        assert shown("article b, summary", "any-check", "only-unsure") == [
            "2 files: it is too small for the model, at under 128 px",
            "1 file: GIF files are not supported",
        ]
        browser.find_element("css selector", ".unsure summary").click()
        assert shown("td > code") == ["small1.png", "small2.png"]
        assert not browser.get_log("browser")
