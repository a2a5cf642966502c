"""Does a further study gain what `db.value_of_study` says that it will?

    python benchmarks/study_value.py [--pilots 500] [--shapes gamma rounded] [--model lognormal]

Each synthetic pilot comes from a population of its own. As many patients again are enrolled from that population, the
model decides afresh, and both choices are scored on the true distributions. Over many pilots the stated value
should average the real gain, and the EVPI what the pilot's choice really loses.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import stats

import diagbayes as db

COSTS = db.Costs(tests={"a": 2, "b": 15}, treatment=500, disease=2000, efficacy=1)
PREVALENCE, PILOT, STEP, SHAPES = 0.25, 160, 0.025, ["lognormal", "gamma", "rounded"]


def distributions(shape: str, rng: np.random.Generator) -> tuple:
    """A random marker's distributions without and with disease."""
    shift, sd, order = rng.uniform([0.6, 0.3, 1.5], [2.2, 0.6, 4])
    if shape == "gamma":
        return stats.gamma(order), stats.gamma(order + rng.uniform(0, 2), scale=1 + shift / 2)
    return stats.lognorm(sd), stats.lognorm(sd * rng.uniform(0.9, 2), scale=np.exp(1.2 * sd * shift))


def trial(shape: str, model: str, rng: np.random.Generator) -> dict[str, float]:
    """What one pilot states, and what is so in its population."""
    truth, ill = {name: distributions(shape, rng) for name in "ab"}, np.arange(2 * PILOT) % 4 == 0
    ranks = dict(
        zip("ab", stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], len(ill)).T), strict=True)
    )
    table = pd.DataFrame(
        {m: np.where(ill, sick.ppf(ranks[m]), well.ppf(ranks[m])) for m, (well, sick) in truth.items()}
    )
    table = (table / STEP).round() if shape == "rounded" else table / STEP
    larger = db.Study(table.assign(ill=ill), outcome="ill", markers=dict.fromkeys("ab", "high"))
    before, after = (
        db.decide(db.fit(study, model=model, prevalence=PREVALENCE, draws=150), COSTS)
        for study in (larger.subset(np.arange(PILOT)), larger)
    )
    markers = {m: db.Marker(healthy=well, diseased=sick, direction="high") for m, (well, sick) in truth.items()}
    ideal = db.decide(db.from_distributions(markers, prevalence=PREVALENCE), COSTS)

    def loss(decision: db.Decision) -> float:
        if decision.best not in truth:
            return ideal.expected_utilities[ideal.best] - ideal.expected_utilities[decision.best]
        cut = np.ceil(decision.threshold) - 0.5 if shape == "rounded" else decision.threshold
        return db.score_threshold(ideal, decision.best, cut * STEP).loss

    stated = {"EVPI": before.evpi, "real loss": loss(before), "value": db.value_of_study(before).evsi(PILOT)}
    return stated | {"real gain": loss(before) - loss(after)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pilots", type=int, default=500)
    parser.add_argument("--model", default="adaptive")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    given = parser.parse_args()
    for shape in given.shapes:
        rng = np.random.default_rng([11, SHAPES.index(shape)])
        found = pd.DataFrame([trial(shape, given.model, rng) for _ in range(given.pilots)])
        print(shape, found.agg(["mean", "sem"]).round(2).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
