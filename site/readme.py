"""Write README.md and its picture from nbs/index.ipynb. With --check, only say whether README.md is up to date."""

import json
import re
import sys

import vl_convert
from execute import ROOT, outputs_of

INDEX, README, PICTURE = ROOT / "nbs/index.ipynb", ROOT / "README.md", "site/readme.png"


def render() -> tuple[str, dict]:
    """The README's text, and the specification of its one chart."""
    parts, chart = ["<!-- Generated from nbs/index.ipynb by site/readme.py. Edit the notebook. -->"], {}
    cells = json.loads(INDEX.read_text("utf-8"))["cells"]
    for cell, outputs in zip(cells, outputs_of([INDEX], workers=1)[INDEX], strict=True):
        source = "".join(cell["source"])
        if cell["cell_type"] == "markdown":
            parts.append(re.sub(r"\]\((?=[\w/]+\.ipynb)", "](nbs/", source))
        elif not source.startswith("#| hide"):
            parts.append(f"```python\n{source}\n```")
        for output in outputs:
            if spec := output.get("application/vnd.vegalite.v5+json"):
                chart = spec
                parts.append(f"![Each test's gain per patient against its threshold]({PICTURE})")
            else:
                parts.append(f"```text\n{(output.get('printed') or output['text/plain']).rstrip()}\n```")
    return "\n\n".join(parts) + "\n", chart


if __name__ == "__main__":
    text, chart = render()
    if "--check" not in sys.argv:
        README.write_text(text, "utf-8")
        (ROOT / PICTURE).write_bytes(vl_convert.vegalite_to_png(chart, scale=1.5))
    elif README.read_text("utf-8") != text:
        sys.exit("README.md is stale: run python site/readme.py.")
