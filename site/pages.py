"""Turn an executed notebook into the page that Quarto will render."""

import ast
import json
import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from nbformat import NotebookNode, v4

VEGA = ["vega", "vega-lite", "vega-embed"]
SCRIPTS = [*(f"{name}.min.js" for name in VEGA), "charts.js"]
CHART, WIDGET = "application/vnd.vegalite.v5+json", "application/vnd.jupyter.widget-view+json"

# The notebook that is also the README gives up its address to the home page.
RENAMED = {"index": "start", "home": "index"}
LAYOUTS = {
    "home": {"toc": False, "page_layout": "full", "body_classes": "home"},
    "explorers": {"toc": False, "page_layout": "full", "body_classes": "wide"},
}


@dataclass
class Page:
    """A notebook. Its `name` is its path under nbs/, without the ending."""

    name: str
    path: Path

    def __post_init__(self) -> None:
        self.file = RENAMED.get(self.name, self.name) + ".ipynb"
        notebook = json.loads(self.path.read_text("utf-8"))
        self.cells = [(cell["cell_type"], "".join(cell["source"])) for cell in notebook["cells"]]
        heading = re.match(r"# (.+)\s*((?:^>.*\n?)*)", self.cells[0][1] if self.cells else "", re.MULTILINE)
        if not heading:
            raise SystemExit(f"nbs/{self.name}.ipynb has no title. Begin it with '# Title' and '> One line about it.'")
        self.title, self.about = heading[1], " ".join(re.sub(r"(?m)^>", "", heading[2]).split())
        self.cells[0] = ("markdown", self.cells[0][1][heading.end() :])

    def notebook(self, outputs: list[list[dict]], public: Collection[str], answers: Mapping[str, Any]) -> NotebookNode:
        """This page with its `outputs`. Mentions of the `public` names link to the API reference.

        A reader of the site cannot run a prediction's cell, so it gives way to its entry in `answers`, folded.
        """
        module = next((found[1] for _, text in self.cells if (found := re.match(r"#\| default_exp (\S+)", text))), "")
        layout = LAYOUTS.get(self.name.split("/")[0], {"body_classes": "derivation-page"} if module else {})
        cells = [v4.new_raw_cell(front_matter(title=self.title, description=self.about, **layout))]
        anchored: set[str] = set()
        for (kind, source), shown in zip(self.cells, outputs, strict=True):
            if kind == "code" and (asked := re.fullmatch(r'guess = \.\.\.\npredict\("(.+)", guess\)\s*', source)):
                prompt = "<summary>Make your guess, then unfold the answer</summary>"
                answer = f"<p>{escape(answers[asked[1]].revealed())}</p>"
                cells.append(v4.new_markdown_cell(_raw(f'<details class="prediction">{prompt}{answer}</details>')))
            elif kind == "code":
                cells += _code_cells(source, shown, module, anchored)
            else:
                cells.append(v4.new_markdown_cell(self._linked(source, public)))
        if any(CHART in bundle or "vegaEmbed" in bundle.get("text/html", "") for shown in outputs for bundle in shown):
            tags = [f'<script defer src="/assets/{script}"></script>' for script in SCRIPTS]
            cells.append(v4.new_markdown_cell(_raw("".join(tags))))
        kernel = {"name": "python3", "language": "python", "display_name": "python3"}
        return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})

    def _linked(self, prose: str, public: Collection[str]) -> str:
        def link(found: re.Match) -> str:
            if found["name"] in public:
                return f"[{found[0]}](/reference.qmd#db.{found['name']})"
            if not found["page"]:
                return found[0]
            # The README's links start from the top of the repository.
            target = posixpath.normpath(posixpath.join(posixpath.dirname(self.name), found["page"]))
            target = target.removeprefix("nbs/")
            return f"[{found['text']}](/{RENAMED.get(target, target)}.ipynb"

        page_link = r"\[(?P<text>[^\[\]]*)\]\((?P<page>[\w./-]+)\.ipynb"
        left_alone = r"```[\s\S]*?```|^#.*|\[[^\[\]]*\]\("
        return re.sub(rf"{page_link}|{left_alone}|`db\.(?P<name>\w+)[^`\n]*`", link, prose, flags=re.MULTILINE)


def front_matter(**options: object) -> str:
    """A page's options, as the block that Quarto expects at its top."""
    lines = [f"{key.replace('_', '-')}: {json.dumps(value, ensure_ascii=False)}" for key, value in options.items()]
    return "\n".join(["---", *lines, "---\n"])


def _raw(html: str) -> str:
    return f"``````{{=html}}\n{html}\n``````\n"


def _code_cells(source: str, shown: list[dict], module: str, anchored: set[str]) -> list[NotebookNode]:
    """nbdev would hide exported code, but here the prose explains it. So it stays, marked, and imports fold away."""
    exported = re.match(r"#\| export\w?\n", source)
    source, before = source[exported.end() :] if exported else source, []
    statements = ast.parse(source).body if module and not re.search(r"(?m)^[%!]", source) else []
    if statements and all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in statements):
        label = "Imports" if exported else "Imports for the checks"
        source = f"#| code-fold: true\n#| code-summary: {label}\n#| classes: imports\n{source}"
    elif exported:
        source = f"#| classes: exported\n{source}"
        names = {node.name for node in statements if isinstance(node, ast.FunctionDef | ast.ClassDef)} - anchored
        anchored |= names
        anchors = "".join(f'<span id="code-{name}"></span>' for name in sorted(names))
        file = "diagbayes/" + module.replace(".", "/") + ".py"
        before = [v4.new_markdown_cell(_raw(f'<div class="exported-to">{anchors}{file}</div>'))]
    elif "#| code-fold" in source and "#| code-summary" not in source:
        source = f"#| code-summary: Solution\n#| classes: worked\n{source}"
    # An exercise's starter cell asks to be run again, which a reader of the site cannot do.
    outputs = [_output(bundle) for bundle in shown if module or "not attempted yet" not in bundle.get("text/plain", "")]
    return [*before, v4.new_code_cell(source, outputs=outputs)]


def _output(bundle: dict) -> NotebookNode:
    """HTML goes in as Markdown: at the sight of `text/html`, Quarto fetches requirejs and jQuery, which break Vega."""
    if "printed" in bundle:
        return v4.new_output("stream", name="stdout", text=bundle["printed"])
    if CHART in bundle:
        spec = json.dumps(bundle[CHART], separators=(",", ":")).replace("<", r"\u003c")
        label = escape(bundle[CHART].get("description", ""))
        html = f'<div class="chart"><script type="application/json">{spec}</script><noscript>{label}</noscript></div>'
    elif WIDGET in bundle:
        html = '<p class="needs-kernel">This opens when the cell is run in JupyterLab.</p>'
    elif "text/html" in bundle:
        html = bundle["text/html"]
    else:
        return v4.new_output("display_data", data=bundle)
    return v4.new_output("display_data", data={"text/markdown": _raw(html)})
