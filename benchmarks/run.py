"""Measure diagbayes and its peers in one run, and print the figures as Markdown tables."""

import argparse
import os
import platform
import subprocess
from datetime import date
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import features
import nbformat
import pandas as pd
import scale
import targets
from timing import duration

PAGE = Path(__file__).parents[1] / "nbs" / "guide" / "benchmarks.ipynb"


def _against_peers(*modules):
    return [
        {
            "Job": row["job"],
            "diagbayes": duration(row["ours_s"]),
            "Peer": row["peer"],
            "Its time": duration(row["peer_s"]),
            "Times faster": f"{row['peer_s'] / row['ours_s']:.1f}",
        }
        for module in modules
        for row in import_module(module).run()
    ]


PARTS = {
    "targets": targets.run,
    "scale": scale.run,
    "sliders": lambda seed: _against_peers("explorers"),
    "arrays": lambda seed: _against_peers("bedside", "monitoring"),
    "choice": features.choice,
    "visits": features.visits,
    "formulas": features.formulas,
}


def markdown(rows):
    """`rows`, which are dicts of text, as a table."""
    frame = pd.DataFrame(rows).fillna("")
    lines = [frame.columns, ["---"] * frame.shape[1], *frame.to_numpy()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def conditions(part, seed):
    """The command, hardware and versions behind one table."""
    details = Path("/proc/cpuinfo").read_text().splitlines() if platform.system() == "Linux" else []
    names = [line.partition(": ")[2] for line in details if line.startswith("model name")]
    software = [f"Python {platform.python_version()}", *(f"{p} {version(p)}" for p in ("numpy", "scipy", "pandas"))]
    if part == "targets":
        code = 'for (p in c("cutpointr", "pROC")) cat(p, format(packageVersion(p)), "\\n")'
        code += '; cat("JAGS", format(rjags::jags.version()))'
        printed = subprocess.run(["Rscript", "-e", code], check=True, capture_output=True, text=True).stdout
        software += [f"pymc {version('pymc')}", *map(str.strip, printed.splitlines())]
    machine = f"{os.cpu_count()} cores of {names[0] if names else platform.machine()}, {platform.system()}"
    return f"`python benchmarks/run.py {part} --seed {seed}` on {date.today()}; {machine}; {', '.join(software)}."


def write(part, text):
    """Replace the cell of the guide page that begins with this part's mark."""
    page, mark = nbformat.read(PAGE, as_version=4), f"<!-- {part} -->"
    (cell,) = (cell for cell in page.cells if cell.source.startswith(mark))
    cell.source = f"{mark}\n\n{text}"
    nbformat.write(page, PAGE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--seed", type=int, default=2027, help="the seed of the synthetic patients")
    parser.add_argument("--write", action="store_true", help="also rewrite the tables in the guide")
    given = parser.parse_args()
    if unknown := [part for part in given.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]!r}. Choose from {', '.join(PARTS)}.")
    for part in given.parts or PARTS:
        text = f"{markdown(PARTS[part](given.seed))}\n\n{conditions(part, given.seed)}"
        print(f"## {part}\n\n{text}\n", flush=True)
        if given.write:
            write(part, text)


if __name__ == "__main__":
    main()
