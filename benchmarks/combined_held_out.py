"""Is the gain that `db.combine` states real? Choose on some patients, and count on the others.

    python benchmarks/combined_held_out.py DATA_FOLDER [--repeats 2]

The folder holds duchenne_carriers.csv (Percy, in Andrews and Herzberg 1985) and nhanes_diabetes_ogtt.csv (CDC/NCHS).
The costs are illustrative. Gains are per patient, over the best strategy with at most one test.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import diagbayes as db


def decisions(folder: Path) -> Iterator[tuple[str, db.Decision]]:
    """Each setting's name and its single-test decision."""
    costs = db.Costs(tests={"ck": 10, "h": 10, "pk": 60, "ld": 60}, treatment=1000, disease=10_000, efficacy=0.5)
    for markers in (["ck", "h"], ["ck", "pk"], ["ck", "h", "pk", "ld"]):
        named = dict.fromkeys(markers, "high")
        study = db.Study(folder / "duchenne_carriers.csv", outcome="carrier", markers=named, design="case-control")
        yield f"Duchenne: {', '.join(markers)}", db.decide(db.fit(study, prevalence=1 / 3), costs)
    named = {"fasting_glucose": "high", "hba1c": "high"}
    study = db.Study(folder / "nhanes_diabetes_ogtt.csv", outcome="glucose_2h", positive=">=200", markers=named)
    costs = db.Costs(tests={"fasting_glucose": 5, "hba1c": 13}, treatment=1000, disease=20_000, efficacy=0.5)
    yield "NHANES: glucose, HbA1c", db.decide(db.fit(study), costs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=2)
    given, rows = parser.parse_args(), {}
    for name, decision in decisions(given.folder):
        seconds = []
        for _ in range(2):
            start, both = time.process_time(), db.combine(decision)
            seconds.append(time.process_time() - start)
        found = {"best": both.best, "over": both.best_single, "stated": both.gains.gain.iloc[0]}
        check = db.held_out_gain(both, repeats=given.repeats)
        rows[name] = found | {"held out": check.gain, "error": check.standard_error, "CPU s": min(seconds)}
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main()
