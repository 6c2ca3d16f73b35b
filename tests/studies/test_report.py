"""The report, in a real browser."""

import base64
import html
import json
import os
import re
import shutil
import subprocess

import pytest

import fhat as fh

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "<img src=x onerror=alert(1)>$a_b$ 收入"

# The report runs no script, so a page around it does the measuring, in a frame of each width.
PROBE = """<body><script>
const results = [];
for (const width of [1280, 375]) {
  const frame = Object.assign(document.createElement("iframe"), {src: "report.html", width, height: 800});
  frame.onload = () => {
    const page = frame.contentDocument;
    page.querySelectorAll("details").forEach(details => details.open = true);
    results.push({
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      images: [...page.images].map(image => image.complete && image.naturalWidth > 0),
      links: [...page.querySelectorAll("[src], [href]")]
        .map(e => (e.getAttribute("src") ?? e.getAttribute("href")).slice(0, 5)),
      requests: frame.contentWindow.performance.getEntriesByType("resource").map(entry => entry.name),
      headings: [...page.querySelectorAll("h2")].map(heading => heading.textContent),
    });
    document.title = JSON.stringify(results);
  };
  document.body.append(frame);
}
</script>"""


@pytest.fixture(params=["y", "sold"])
def report(request, d, tmp_path):
    table = d.rename(columns={"x": HOSTILE, "z": "a_very_long_name_" * 6})
    fh.study(table, request.param, models=["Lasso", "GAM"], cv=3).report(tmp_path / "report.html")
    return tmp_path / "report.html"


def test_users_text_stays_text_in_the_page_and_its_figures(report):
    text = report.read_text("utf-8")
    assert HOSTILE not in text
    assert html.escape(HOSTILE) in text
    figures = [base64.b64decode(source).decode() for source in re.findall(r"svg\+xml;base64,([^\"]+)", text)]
    assert any("$a_b$ 收入" in figure for figure in figures)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_report_works_offline_on_a_desktop_and_a_phone(report):
    (probe := report.with_name("probe.html")).write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files virtual-time-budget=10000 dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={report.parent / 'profile'}"]
    dom = subprocess.run([*command, probe.as_uri()], capture_output=True, text=True, timeout=300).stdout
    widths = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))

    assert len(widths) == 2
    for page in widths:
        assert (page["overflow"], page["requests"], set(page["links"])) == (0, [], {"data:", "#part"})
        assert len(page["images"]) >= 5
        assert all(page["images"])
        assert page["headings"][:3] == ["What to use", "How wrong it will be", "What to distrust"]
