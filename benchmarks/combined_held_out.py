"""Is the gain that `db.combine` states real? Choose on some patients, and count on the others.

    python benchmarks/combined_held_out.py DATA_FOLDER [--repeats 4]

The folder holds duchenne_carriers.csv (Percy, in Andrews and Herzberg 1985) and nhanes_diabetes_ogtt.csv (CDC/NCHS).
The costs are illustrative. Gains are per patient, over the best strategy with at most one test.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import diagbayes as db
from diagbayes.choice.counting import actions

FOLDS = 5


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


def earned(decision: db.Decision, name: str, study: db.Study, rows: np.ndarray) -> np.ndarray:
    """What one strategy earns on each of these patients."""
    done = actions(decision.strategies[name], {marker: x[rows] for marker, x in study.values.items()})
    worth = np.where(study.diseased[rows], decision.costs.utilities.benefit, -decision.costs.utilities.harm)
    return done.treated * worth - sum(decision.costs.price(m) * tested for m, tested in done.tested.items())


def held_out(both: db.Decision, repeats: int) -> dict[str, float]:
    """The gain stated in the training folds, and the gain counted on the held-out ones with its standard error."""
    study, rng, stated = both.posterior.study, np.random.default_rng(0), []
    credit, fold = np.zeros(len(study)), np.empty(len(study), int)
    for _ in range(repeats):
        fold[np.lexsort([rng.random(len(study)), study.diseased])] = np.arange(len(study)) % FOLDS
        for k in range(FOLDS):
            chosen, rows = both.again(both.posterior.refit(study.subset(fold != k))), (fold == k) & study.complete
            stated.append(chosen.expected_utilities[chosen.best] - chosen.expected_utilities[chosen.best_single])
            credit[rows] += earned(chosen, chosen.best, study, rows) - earned(chosen, chosen.best_single, study, rows)
    groups = [credit[study.complete & (study.diseased == ill)] / repeats for ill in (False, True)]
    shares = np.array([1 - both.prevalence, both.prevalence])
    error = np.sqrt(shares**2 @ [group.var(ddof=1) / len(group) for group in groups])
    return {"stated in folds": np.mean(stated), "held out": shares @ [g.mean() for g in groups], "error": error}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=4)
    given, rows = parser.parse_args(), {}
    for name, decision in decisions(given.folder):
        seconds = []
        for _ in range(2):
            start, both = time.process_time(), db.combine(decision)
            seconds.append(time.process_time() - start)
        found = {"best": both.best, "over": both.best_single, "stated": both.gains.gain.iloc[0]}
        rows[name] = found | held_out(both, given.repeats) | {"CPU s": min(seconds)}
    print(pd.DataFrame.from_dict(rows, orient="index").round(2).to_string())


if __name__ == "__main__":
    main()
