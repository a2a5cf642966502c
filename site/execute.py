"""Run notebooks for the site, and keep their outputs until the notebook, the package or its dependencies change."""

import hashlib
import io
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import redirect_stderr, redirect_stdout
from importlib.metadata import distributions
from pathlib import Path
from traceback import format_exception

from IPython.core.displayhook import DisplayHook
from IPython.core.interactiveshell import InteractiveShell

ROOT = Path(__file__).resolve().parents[1]
CACHE = ROOT / ".site_cache"

# Importing these takes longer than running most notebooks, so it is done once and each notebook gets a fork.
PRELOADED = ["execute", "pandas", "scipy.stats", "sympy", "altair", "numpy.testing"]


class _Printed(io.StringIO):
    """Text printed by a cell, kept in order with whatever the cell displays."""

    def __init__(self, shown: list[dict]) -> None:
        super().__init__()
        self.shown = shown

    def write(self, text: str) -> int:
        if not self.shown or "printed" not in self.shown[-1]:
            self.shown.append({"printed": ""})
        self.shown[-1]["printed"] += text
        return len(text)


class _LastValue(DisplayHook):
    def write_output_prompt(self) -> None:
        """Write no `Out[1]`."""

    def write_format_data(self, data: dict, metadata: dict | None = None) -> None:
        self.shell.display_pub.publish(data, metadata)

    def finish_displayhook(self) -> None:
        self._is_active = False


def _run(path: Path) -> tuple[list[list[dict]], float]:
    """What each cell shows, as MIME bundles, and the seconds taken. Progress bars and other stderr are left out."""
    start, shown, outputs = time.perf_counter(), [], []
    os.chdir(path.parent)
    sys.path.insert(0, str(ROOT))
    shell = InteractiveShell.instance(displayhook_class=_LastValue)
    shell.display_pub.publish = lambda data, *args, **kwargs: shown.append(data)
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and "#| eval: false" not in source:
            with redirect_stdout(_Printed(shown)), redirect_stderr(io.StringIO()):
                result = shell.run_cell(source)
            if error := result.error_before_exec or result.error_in_exec:
                raise RuntimeError(f"{source}\n\n{''.join(format_exception(error))}")
        outputs.append(shown.copy())
        shown.clear()
    return outputs, time.perf_counter() - start


def _environment() -> bytes:
    sources = [path.read_bytes() for path in [Path(__file__), *sorted((ROOT / "diagbayes").rglob("*.py"))]]
    return b"".join(sources) + str(sorted(f"{package.name} {package.version}" for package in distributions())).encode()


def outputs_of(paths: Iterable[Path], workers: int, stale: bool = False) -> dict[Path, list[list[dict]]]:
    """Each notebook's outputs, cell by cell. With `stale`, outputs made by an older package will do."""
    environment = hashlib.sha256(_environment()).hexdigest()
    outputs, waiting = {}, {}
    for path in paths:
        file = CACHE / path.relative_to(ROOT / "nbs").with_suffix(".json")
        key = {"notebook": hashlib.sha256(path.read_bytes()).hexdigest(), "environment": environment}
        kept = json.loads(file.read_text()) if file.exists() else {}
        if kept.get("notebook") == key["notebook"] and (stale or kept["environment"] == environment):
            outputs[path] = kept["outputs"]
        else:
            waiting[path] = file, key
    print(f"Running {len(waiting)} notebooks; {len(outputs)} are unchanged", flush=True)

    os.environ |= {"DIAGBAYES_SITE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    context = multiprocessing.get_context("forkserver" if sys.platform == "linux" else "spawn")
    context.set_forkserver_preload(PRELOADED)
    failures = []
    with ProcessPoolExecutor(workers, context, max_tasks_per_child=1) as pool:
        running = {pool.submit(_run, path): path for path in waiting}
        for job in as_completed(running):
            path = running[job]
            if error := job.exception():
                failures.append(f"{path.relative_to(ROOT)} failed in this cell:\n\n{error}")
                continue
            (outputs[path], seconds), (file, key) = job.result(), waiting[path]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(key | {"outputs": outputs[path]}))
            print(f"{seconds:6.1f} s  {path.relative_to(ROOT)}", flush=True)
    if failures:
        sys.exit("\n".join(failures))
    return outputs
