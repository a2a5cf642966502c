"""Build the site into _docs/. It needs Quarto and npm on the PATH, and changes no tracked file."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import nbformat
import yaml
from contents import Section, cards, sections_of
from execute import ROOT, outputs_of
from pages import RENAMED, VEGA, Page, front_matter

HERE, NBS = ROOT / "site", ROOT / "nbs"

# The staged notebooks have their outputs and links already, so nbdev need not run or link them again.
PYPROJECT = """[project]
name = "diagbayes"

[tool.nbdev]
custom_sidebar = true
skip_procs = "add_show_docs,exec_show_docs,add_links,insert_warning"
"""


def stage_assets(assets: Path) -> None:
    """The theme and scripts, with the versions of Vega and KaTeX that package-lock.json names."""
    modules = HERE / "node_modules"
    installed = modules / ".package-lock.json"
    if not installed.exists() or installed.stat().st_mtime < (HERE / "package-lock.json").stat().st_mtime:
        subprocess.run(
            [shutil.which("npm"), "ci", "--ignore-scripts", "--no-audit", "--loglevel=error"], cwd=HERE, check=True
        )
    shutil.copytree(HERE / "assets", assets)
    for name in VEGA:
        shutil.copy(modules / name / "build" / f"{name}.min.js", assets)
    (assets / "katex/fonts").mkdir(parents=True)
    for pattern in ("katex.min.*", "fonts/*.woff2"):
        for file in (modules / "katex/dist").glob(pattern):
            shutil.copy(file, assets / "katex" / file.relative_to(modules / "katex/dist"))
    licences = [f"{name}\n\n{(modules / name / 'LICENSE').read_text()}" for name in [*VEGA, "katex"]]
    (assets / "licences.txt").write_text("\n\n".join(licences))


def stage_pages(nbs: Path, pages: list[Page], sections: list[Section], outputs: dict) -> None:
    """The notebooks with their outputs, each section's opening page, and the API reference."""
    sys.path.insert(0, str(ROOT))
    from reference import db, reference

    from diagbayes.teaching.exercises import course_answers

    notebooks = {page.file: page.notebook(outputs[page.path], db.__all__, course_answers()) for page in pages}
    notebooks["index.ipynb"].cells.append(nbformat.v4.new_markdown_cell(cards(sections)))
    for section in sections:
        top = nbformat.v4.new_raw_cell(front_matter(title=section.title, description=section.about))
        opening = notebooks.setdefault(section.file, nbformat.v4.new_notebook(cells=[top]))
        opening.cells.append(nbformat.v4.new_markdown_cell(section.listing()))
    for file, notebook in notebooks.items():
        (nbs / file).parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, nbs / file)
    (nbs / "reference.qmd").write_text(reference(sections), "utf-8")


def stage_settings(stage: Path, sections: list[Section]) -> None:
    """_quarto.yml with the navigation filled in."""
    settings = yaml.safe_load((ROOT / "_quarto.yml").read_text("utf-8"))
    tabs = {"Get started": "start.ipynb", **{s.title: s.file for s in sections}, "API reference": "reference.qmd"}
    links = [{"text": text, "href": file} for text, file in tabs.items() if (stage / "nbs" / file).exists()]
    settings["website"]["navbar"]["left"] = links
    # With only one sidebar, Quarto would show it on every page.
    settings["website"]["sidebar"] = [*(section.sidebar() for section in sections), {"id": "none", "contents": []}]
    (stage / "nbs/_quarto.yml").write_text(yaml.safe_dump(settings))
    (stage / "pyproject.toml").write_text(PYPROJECT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="preview only these pages, as in: costs 'guide/*'")
    parser.add_argument("--output", type=Path, default=ROOT / "_docs", help="where the site goes (default: _docs)")
    parser.add_argument("--workers", type=int, default=min(4, os.cpu_count() or 1), help="processes to use")
    parser.add_argument("--stale", action="store_true", help="rerun edited notebooks only, even if the package changed")
    options = parser.parse_args()
    if any(options.output.glob("*")) and not (options.output / "site_libs").is_dir():
        sys.exit(f"{options.output} holds something other than a built site. Give a new or empty folder.")
    for program, source in {"quarto": "quarto.org or conda-forge", "npm": "nodejs.org"}.items():
        if not shutil.which(program):
            sys.exit(f"The site needs {program}, which is not on the PATH. Install it from {source}.")

    files = [file for file in sorted(NBS.rglob("*")) if not any(p[0] in "._" for p in file.relative_to(NBS).parts)]
    names = {file.relative_to(NBS).with_suffix("").as_posix(): file for file in files if file.suffix == ".ipynb"}
    if unknown := [pattern for pattern in options.only if not any(fnmatchcase(name, pattern) for name in names)]:
        sys.exit(f"No notebook fits {unknown[0]!r}. Give its path under nbs/ without the ending, as in models/normal.")
    wanted = [*options.only, *RENAMED] if options.only else ["*"]
    pages = [Page(name, file) for name, file in names.items() if any(fnmatchcase(name, p) for p in wanted)]
    sections = sections_of(pages)
    outputs = outputs_of([page.path for page in pages], options.workers, options.stale)

    with tempfile.TemporaryDirectory() as folder:
        stage = Path(folder)
        stage_assets(stage / "nbs/assets")
        stage_pages(stage / "nbs", pages, sections, outputs)
        stage_settings(stage, sections)
        for image in (file for file in files if file.suffix in (".png", ".svg", ".jpg")):
            (stage / "nbs" / image.parent.relative_to(NBS)).mkdir(parents=True, exist_ok=True)
            shutil.copy(image, stage / "nbs" / image.relative_to(NBS))
        nbdev_docs = shutil.which("nbdev-docs", path=Path(sys.executable).parent) or "nbdev-docs"
        if subprocess.run([nbdev_docs, "--n-workers", str(options.workers)], cwd=stage).returncode:
            sys.exit("Quarto could not render the site. The last page named above is the one at fault.")
        shutil.rmtree(options.output, ignore_errors=True)
        shutil.move(stage / "_docs", options.output)
    print(f"Built. To read it, run: python -m http.server --directory {os.path.relpath(options.output)}")


if __name__ == "__main__":
    main()
