"""The navigation, and each section's list of pages, from contents.yml."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import yaml
from pages import RENAMED, Page


@dataclass
class Section:
    """A tab of the site: its pages in reading order, under the titles of their groups."""

    title: str
    folder: str
    about: str
    groups: dict[str, list[Page]]

    @property
    def file(self) -> str:
        return f"{self.folder}/index.ipynb"

    def listing(self) -> str:
        """A card for each page, in Markdown."""
        return "\n\n".join(f"## {group}\n\n" * bool(group) + cards(pages) for group, pages in self.groups.items())

    def sidebar(self) -> dict:
        contents: list[dict] = [{"text": "Overview", "href": self.file}]
        for group, pages in self.groups.items():
            links = [{"text": page.title, "href": page.file} for page in pages]
            contents += [{"section": group, "contents": links}] if group else links
        folded = sum(map(len, self.groups.values())) > 30
        return {"id": self.folder, "title": self.title, "collapse-level": 1 if folded else 2, "contents": contents}


def cards(targets: Iterable[Page | Section]) -> str:
    """A grid of links in Markdown, each with its line of description."""
    return "\n".join(["::: cards", *(f"- [{to.title}](/{to.file}) {to.about}" for to in targets), ":::"])


def _entries(group: dict[str, str]) -> list[str]:
    return [folder.lstrip("/") + name for folder, names in group.items() for name in names.split()]


def sections_of(pages: list[Page]) -> list[Section]:
    """Every section that has any of `pages`."""
    plan = yaml.safe_load(Path(__file__).with_name("contents.yml").read_text("utf-8"))
    entries = [entry for section in plan for group in section["groups"].values() for entry in _entries(group)]
    placed: dict[str, list[Page]] = {entry: [] for entry in entries}
    for page in pages:
        if page.name not in {*RENAMED, *(f"{section['folder']}/index" for section in plan)}:
            fits = [entry for entry in entries if fnmatchcase(page.name, entry)]
            placed[page.name if page.name in fits else max(fits, key=len)].append(page)
    sections = []
    for section in plan:
        groups = {
            title: [page for entry in _entries(group) for page in placed[entry]]
            for title, group in section["groups"].items()
        }
        if any(groups.values()):
            sections.append(Section(**section | {"groups": {title: group for title, group in groups.items() if group}}))
    return sections
