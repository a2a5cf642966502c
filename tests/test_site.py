"""The built site, in Chromium, served under a sub-path as GitHub Pages serves it.

The site is built once for these tests. To test one that is already built, name its folder in DIAGBAYES_BUILT_SITE.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from browsers import move, painted, served
from conftest import require
from filelock import FileLock
from test_explorers import NAMES

import diagbayes as db

ROOT = Path(__file__).parents[1]
NOTEBOOKS = {
    path.relative_to(ROOT / "nbs").with_suffix("").as_posix(): path
    for path in sorted((ROOT / "nbs").rglob("*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
}
# nbdev leaves a notebook's leading number out of its address.
ADDRESSES = [{"home": "index", "index": "start"}.get(name) or re.sub(r"\b\d+_", "", name) for name in NOTEBOOKS]
OPENINGS = [f"{folder}/index" for folder in ("course", "explorers", "guide") if (ROOT / "nbs" / folder).is_dir()]
PAGES = sorted({*ADDRESSES, *OPENINGS, "derivations/index", "reference"})
PHONE = {"width": 375, "height": 740}


def build(*arguments):
    return subprocess.run([sys.executable, ROOT / "site/build.py", *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(browser, tmp_path_factory):
    if built := os.environ.get("DIAGBAYES_BUILT_SITE"):
        return Path(built).resolve()
    require(shutil.which("quarto"), "Quarto is not on PATH; install it from quarto.org or conda-forge")
    require(shutil.which("npm"), "npm is not on PATH; install Node.js")
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(shared / "site.lock"):
        if not (log := shared / "site.log").exists():
            log.write_text(build("--output", shared / "published").stderr)
    assert (shared / "published").is_dir(), log.read_text()
    return shared / "published"


@pytest.fixture(scope="module")
def address(folder):
    with served(folder.parent) as root:
        yield f"{root}/{folder.name}/"


def settle(page):
    """Wait for two frames, and then until every chart and explorer is drawn."""
    page.evaluate("async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame); }")
    drawn = "[...document.querySelectorAll('.chart, .dbx')].every(figure => figure.ariaBusy == 'false')"
    while not page.evaluate(drawn):
        assert page.problems == []
        page.wait_for_timeout(50)


@pytest.fixture
def visit(page, address):
    def go(name):
        assert page.goto(f"{address}{name}.html").ok
        page.evaluate("document.querySelectorAll('main .cell > details').forEach(fold => fold.open = true)")
        page.evaluate("document.querySelectorAll('.callout-collapse').forEach(fold => fold.classList.add('show'))")
        settle(page)
        return page

    return go


@cache
def anchors(file):
    return set(re.findall(r'\bid="([^"]+)"', file.read_text("utf-8")))


def broken_links(page, address, folder):
    broken = []
    for link in set(page.eval_on_selector_all("a[href]:not([download])", "links => links.map(link => link.href)")):
        url = urlsplit(link)
        if url.hostname == "127.0.0.1":
            file = folder / unquote(url.path.removeprefix(urlsplit(address).path))
            file = file / "index.html" if file.is_dir() else file
            if not file.is_file() or (url.fragment and unquote(url.fragment) not in anchors(file)):
                broken.append(link.removeprefix(address))
    return broken


FAULTS = r"""() => {
    const all = selector => [...document.querySelectorAll(selector)];
    const near = (text, pattern) => [...text.matchAll(pattern)].map(m => text.substr(Math.max(0, m.index - 40), 90));
    const prose = document.querySelector("main").cloneNode(true);
    prose.querySelectorAll("pre, code, script, style, noscript, .math, .cell-output").forEach(part => part.remove());
    const formulas = all(".math annotation").map(tex => tex.textContent.replace(/\\(text|math|oper)\w*{[^}]*}/g, ""));
    return {
        "outside source": all("script[src], link[href], img, iframe").map(tag => tag.src || tag.href)
            .filter(url => !url.startsWith(location.origin) && !url.startsWith("data:")),
        "unrendered formula": all(".math:not(:has(.katex)), .katex-error, .katex [style*='#cc0000']")
            .map(formula => formula.textContent),
        "prose typeset as a formula": formulas.filter(tex => /(^| )[a-z]{2,} [a-z]{3,} /.test(tex)),
        "raw markup": near(prose.textContent, /\$\$|\\[a-z]{2,}|:::|\]\(|\$\w[_^]/g),
        "directive": all("pre.sourceCode").flatMap(code => near(code.textContent, /^#\| /gm)),
        "not a number": all(".cell-output").filter(output => !output.innerText.includes("array(["))  // there, a gap
            .flatMap(output => near(output.innerText, /\b(NaN|nan|undefined)\b/g))
            .concat(all("svg.marks").flatMap(svg => near(svg.outerHTML, /\bNaN\b/g))),
        "bare object": all(".cell-output").flatMap(output => near(output.innerText, / at 0x[0-9a-f]+>/g)),
        "empty chart": all(".chart, .dbx-chart").filter(chart => !chart.querySelector(".role-mark > *"))
            .map(chart => chart.textContent.slice(0, 80)),
        "no text alternative": all(".chart .chart-wrapper, .dbx-chart, main img")
            .filter(figure => !(figure.ariaLabel ?? figure.alt)).map(figure => figure.outerHTML.slice(0, 80)),
        "broken image": all("img").filter(image => !image.naturalWidth).map(image => image.src),
    };
}"""

FAULTS_ON_A_PHONE = """() => ({
    "wider than a phone": document.documentElement.scrollWidth > innerWidth && document.documentElement.scrollWidth,
    "chart too small to read": [...document.querySelectorAll(".chart svg.marks")]
        .filter(svg => svg.clientWidth < 0.7 * svg.getAttribute("width"))
        .map(svg => `${svg.getAttribute("width")} px: ${svg.parentElement.ariaLabel.slice(0, 60)}`),
})"""


@pytest.mark.parametrize("name", PAGES)
def test_page_is_sound(visit, address, folder, name):
    page = visit(name)
    faults = page.evaluate(FAULTS) | {"broken link": broken_links(page, address, folder)}
    faults["path of this machine"] = str(ROOT) in page.content()
    page.set_viewport_size(PHONE)
    settle(page)
    faults |= page.evaluate(FAULTS_ON_A_PHONE)
    assert not (found := {fault: places for fault, places in faults.items() if places}), json.dumps(found, indent=1)


def test_every_notebook_is_in_the_navigation(visit, address):
    tabs = visit("index").eval_on_selector_all(".navbar a[href]", "links => links.map(link => link.href)")
    reached = set(tabs)
    for opening in [*OPENINGS, "derivations/index"]:
        reached |= set(visit(opening).eval_on_selector_all(".sidebar a[href]", "links => links.map(a => a.href)"))
    reached = {re.sub(r"/$", "/index.html", link) for link in reached}
    assert [name for name in PAGES if f"{address}{name}.html" not in reached] == []


def test_all_eight_explorers_are_live_and_say_what_the_package_says(visit, monkeypatch):
    monkeypatch.setenv("DIAGBAYES_SITE", "1")
    waiting = {twin.question: twin for twin in map(db.explore, NAMES)}
    for name in (name for name in PAGES if name.startswith("explorers/") and name not in OPENINGS):
        element = visit(name).locator(".dbx").first
        twin = waiting.pop(element.get_attribute("aria-label"))
        assert painted(element) == twin.sentence
        for key, control in twin.controls.items():
            drawings = set()
            for position in (0, -1, control.start):
                twin.values = {key: control.values[position].item()}
                assert move(element, key, position) == twin.sentence
                drawings.add(element.locator(".dbx-panels").inner_html())
            assert len(drawings) > 1 and not any("NaN" in drawing for drawing in drawings), (name, key)
    assert len(NAMES) == 8 and not waiting


def test_the_home_page_opens_on_a_live_explorer(visit):
    explorer = visit("index").locator(".dbx")
    assert explorer.bounding_box()["y"] < 450
    assert painted(explorer) != move(explorer, "treatment", -1)


def test_a_prediction_unfolds_its_answer_and_no_lesson_asks_for_a_kernel(visit, folder):
    prediction = visit("course/positive_result").locator(".prediction")
    answer = prediction.get_by_text("The answer is 0.092")
    assert not answer.is_visible()
    prediction.locator("summary").click()
    assert answer.is_visible()
    for lesson in (folder / "course").glob("*.html"):
        assert not re.search("Make a guess before|not attempted yet", lesson.read_text("utf-8")), lesson.name


def test_search_leads_to_the_page(visit, address, folder):
    page = visit("models/normal")
    page.locator("#quarto-search button").click()
    page.locator(".aa-Input").fill("From prices to utilities")
    page.locator(".aa-Item a.search-result-link[href*='costs.html']").first.click()
    page.wait_for_url(f"{address}costs.html*")
    assert '\\"mark\\":{' not in (folder / "search.json").read_text("utf-8"), "charts' data fill the index"


def test_the_reference_has_every_name_and_leads_to_its_code(visit):
    page = visit("reference")
    for name in db.__all__:
        entry = page.locator(f'section[id="db.{name}"]')
        assert f"db.{name}(" in entry.locator("pre").first.text_content()
        assert entry.locator("> p").count() > 1, f"db.{name} has no docstring"
    page.locator('section[id="db.decide"] .derivation a').click()
    page.wait_for_url("**/choice/decision.html#code-decide")
    assert page.locator(".exported", has_text="def decide(").is_visible()


def test_a_chart_keeps_its_notes_on_a_phone_and_saves(visit):
    page = visit("charts/decision")
    page.set_viewport_size(PHONE)
    settle(page)
    chart = page.locator(".chart").first
    chart.locator("summary").click()
    with page.expect_download() as download:
        chart.get_by_text("Save as SVG").click()
    assert "Synthetic data" in download.value.path().read_text("utf-8")


def test_the_build_will_not_replace_other_files(tmp_path):
    (tmp_path / "thesis.tex").write_text("three years")
    assert "other than a built site" in build("--output", tmp_path).stderr
    assert (tmp_path / "thesis.tex").read_text() == "three years"


def test_the_lock_file_names_no_registry():
    packages = json.loads((ROOT / "site/package-lock.json").read_text())["packages"]
    assert "node_modules/vega" in packages and not [name for name, entry in packages.items() if "resolved" in entry]
