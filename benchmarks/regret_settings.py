"""The populations of the regret benchmark, and the studies drawn from them.

A population is a long list of results for each outcome, oriented so that high values are positive. Synthetic ones list
evenly spaced quantiles of named distributions. Real ones are public cohorts, of which a study takes at most a third.
Held-out settings played no part in choosing the default model's candidates or priors. They are every third of the 39
main settings, and all of the 20 further ones, which were written down before the last tuning and first run after it.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats


@dataclass(frozen=True)
class Population:
    """Sorted results in each outcome, and the study size and treatment threshold to try them with."""

    name: str
    healthy: np.ndarray
    diseased: np.ndarray
    prevalence: float
    patients: int
    act_above: float
    real: bool = False
    held_out: bool = False

    @property
    def slope(self):
        return (1 - self.prevalence) / self.prevalence * self.act_above / (1 - self.act_above)

    def gain(self, thresholds):
        """Net benefit per patient, in true positives, of treating at or above each threshold."""
        sensitivity, false_positive_rate = (
            1 - np.searchsorted(x, thresholds) / len(x) for x in (self.diseased, self.healthy)
        )
        return self.prevalence * (sensitivity - self.slope * false_positive_rate)

    @property
    def best(self):
        return max(0, self.gain(self.diseased).max())

    @property
    def perfect(self):
        """What a perfect test would add to the better of treating no one and treating everyone."""
        return self.prevalence * min(1, self.slope)

    def study(self, number, fixed):
        """A seeded study whose share of cases is `fixed` at the prevalence, or else left to chance as in a cohort."""
        rng = np.random.default_rng([number, *self.name.encode()])
        cases = np.clip(rng.binomial(self.patients, self.prevalence), 5, self.patients - 5)
        cases = round(self.patients * self.prevalence) if fixed else cases
        results = np.r_[rng.choice(self.diseased, cases), rng.choice(self.healthy, self.patients - cases)]
        return pd.DataFrame({"ill": np.arange(self.patients) < cases, "marker": results})


def q(distribution, share=1.0):
    """Evenly spaced quantiles, as many as make up this `share` of a population of 50,000."""
    size = round(50_000 * share)
    return distribution.ppf((np.arange(size) + 0.5) / size)


def normals(*parts):
    """A mixture of normals, each given as its share, mean and SD."""
    return np.concatenate([q(stats.norm(mean, sd), share) for share, mean, sd in parts])


def zeros(share, rest):
    return np.r_[np.zeros(round(50_000 * share)), q(rest, 1 - share)]


def synthetic():
    """Name, results without and with disease, prevalence, patients and treatment threshold."""
    z, t3, t2, logistic = q(stats.norm), q(stats.t(3)), q(stats.t(2)), q(stats.logistic)
    return [
        ("normal", z, z + 1.2, 0.3, 200, 0.3),
        ("normal, wider in disease", z, 1.5 + 1.6 * z, 0.2, 400, 0.15),
        ("normal, narrower in disease", 50 + 10 * z, 62 + 7 * z, 0.35, 300, 0.4),
        ("normal, weak", z, z + 0.5, 0.4, 500, 0.4),
        ("lognormal", np.exp(0.8 * z), np.exp(1 + 0.8 * z), 0.25, 250, 0.2),
        ("lognormal, low, rare", -np.exp(-0.43 + 0.16 * z), -np.exp(-0.59 + 0.15 * z), 0.04, 2500, 0.09),
        ("lognormal, very skewed", np.exp(1.2 * z), np.exp(2.5 + 1.7 * z), 0.15, 600, 0.1),
        ("gamma", q(stats.gamma(2)), q(stats.gamma(3, scale=1.6)), 0.3, 150, 0.35),
        ("Weibull", q(stats.weibull_min(1.3)), q(stats.weibull_min(1.8, scale=2.4)), 0.2, 800, 0.25),
        ("exponential, low", -q(stats.expon(scale=4)), -q(stats.expon), 0.3, 400, 0.3),
        ("bounded", q(stats.beta(2, 5)), q(stats.beta(4, 2.5)), 0.4, 120, 0.5),
        ("bounded, piled at the top", q(stats.beta(2, 2)), q(stats.beta(4, 0.9)), 0.25, 350, 0.2),
        ("Student t, 3", t3, t3 + 1.8, 0.3, 300, 0.3),
        ("Laplace", q(stats.laplace), q(stats.laplace(1.6, 1.2)), 0.15, 1000, 0.2),
        ("Student t, 2", t2, 2 + 1.3 * t2, 0.25, 500, 0.35),
        ("two humps in disease", z, normals((0.45, 0.2, 1), (0.55, 3.2, 0.8)), 0.3, 400, 0.3),
        ("two humps in health", normals((0.8, 0, 1), (0.2, 3, 0.7)), 2.8 + z, 0.25, 800, 0.2),
        (
            "two humps in both",
            normals((0.7, 0, 0.7), (0.3, 3, 1)),
            normals((0.25, 0.6, 0.7), (0.75, 4, 1)),
            0.3,
            600,
            0.4,
        ),
        ("outliers", normals((0.96, 0, 1), (0.04, 0, 12)), normals((0.96, 1.5, 1), (0.04, 0, 12)), 0.3, 300, 0.25),
        ("rounded", np.round(5.4 + 0.35 * z, 1), np.round(6.0 + 0.6 * z, 1), 0.12, 900, 0.15),
        ("slips of unit", *(np.exp(normals((0.97, m, 0.4), (0.03, m + 4.6, 0.4))) for m in (0, 0.6)), 0.3, 400, 0.3),
        ("five grades", *(np.digitize(z + d, [0, 0.7, 1.3, 2]) + 1.0 for d in (0, 1.3)), 0.3, 150, 0.3),
        ("zero-inflated", zeros(0.6, stats.lognorm(1)), zeros(0.15, stats.lognorm(1, scale=3.5)), 0.25, 400, 0.3),
        ("counts", q(stats.nbinom(2, 0.5)), q(stats.nbinom(3, 0.3)), 0.2, 300, 0.2),
        ("normal, strong", z, z + 2.6, 0.1, 1500, 0.05),
        ("Gumbel", q(stats.gumbel_r), q(stats.gumbel_r(1.5, 1.3)), 0.08, 2000, 0.12),
        ("logistic, with a floor", logistic.clip(-0.5), (logistic + 2.2).clip(-0.5), 0.45, 180, 0.35),
    ]


def further_synthetic():
    z, skewed, t4 = q(stats.norm), q(stats.skewnorm(5)), q(stats.t(4))
    return [
        ("normal, low, to two places", np.round(0.12 * z - 0.95, 2), np.round(0.13 * z - 0.8, 2), 0.18, 450, 0.25),
        ("lognormal, whole numbers", np.round(np.exp(3 + 0.5 * z)), np.round(np.exp(3.9 + 0.8 * z)), 0.2, 350, 0.3),
        ("skew normal", skewed, 0.7 + 1.2 * skewed, 0.35, 220, 0.3),
        ("log-logistic", q(stats.fisk(3)), q(stats.fisk(2.2, scale=2.6)), 0.12, 700, 0.15),
        ("inverse Gaussian, low", -q(stats.invgauss(0.4, scale=6)), -q(stats.invgauss(0.6, scale=2)), 0.3, 260, 0.4),
        ("triangular", q(stats.triang(0.3)), q(stats.triang(0.6, 0.2, 1.1)), 0.25, 300, 0.2),
        ("Pareto", q(stats.lomax(3)), q(stats.lomax(2, scale=3)), 0.2, 1200, 0.25),
        ("Student t, 4, rare", t4, 2.2 + 1.2 * t4, 0.03, 2400, 0.06),
        ("three humps in disease", z, normals((0.25, 0, 1), (0.45, 2, 0.7), (0.3, 5, 1.5)), 0.22, 550, 0.25),
        ("errors in the reference", *(normals((1 - e, 0, 1), (e, 2.4, 1)) for e in (0.04, 0.88)), 0.3, 320, 0.2),
        ("a limit defines disease", q(stats.truncnorm(-9, 1.6)), 1.7 + 1.3 * z, 0.15, 400, 0.45),
        ("score out of 30, low", -q(stats.betabinom(30, 18, 2)), -q(stats.betabinom(30, 7, 3)), 0.2, 240, 0.25),
        ("titres", *(2 ** np.round(m + 1.6 * z).clip(0, 10) for m in (2, 5)), 0.3, 160, 0.4),
        ("zeros in health", zeros(0.8, stats.gamma(1.2)), zeros(0.25, stats.gamma(1.5, scale=2)), 0.1, 900, 0.3),
    ]


#: File, the query that picks out disease, marker, direction, patients and treatment threshold.
REAL = [
    ("nhanes_diabetes_ogtt", "glucose_2h >= 200", "fasting_glucose", 1, 550, 0.15),
    ("nhanes_iron_women", "ferritin < 15", "tsat", -1, 400, 0.25),
    ("nhanes_diabetes_ogtt", "glucose_2h >= 200", "hba1c", 1, 500, 0.1),
    ("nhanes_iron_women", "ferritin < 15", "hemoglobin", -1, 300, 0.3),
    ("nhanes_bmd_fracture", "hip_fracture == 1", "bmd_femur_neck", -1, 1100, 0.03),
    ("nhanes_iron_women", "ferritin < 15", "mcv", -1, 500, 0.2),
    ("nhanes_iron_children", "ferritin < 12", "rdw", 1, 250, 0.2),
    ("hcv_liver", "Category.str[0] != '0'", "AST", 1, 200, 0.15),
    ("nhanes_iron_children", "ferritin < 12", "protoporphyrin", 1, 250, 0.2),
    ("nhanes_iron_women", "ferritin < 15", "stfr", 1, 200, 0.3),
    ("nhanes_diabetes_ogtt", "glucose_2h >= 140", "bmi", 1, 500, 0.25),
    ("hcv_liver", "Category.str[0] != '0'", "GGT", 1, 200, 0.2),
]
FURTHER_REAL = [
    ("nhanes_bmd_fracture", "told_osteoporosis == 1", "bmd_femur_troch", -1, 600, 0.15),
    ("nhanes_diabetes_ogtt", "hba1c >= 6.5", "glucose_2h", 1, 500, 0.2),
    ("nhanes_diabetes_ogtt", "fasting_glucose >= 100", "age", 1, 300, 0.5),
    ("nhanes_iron_women", "hemoglobin < 12", "ferritin", -1, 450, 0.2),
    ("nhanes_iron_children", "tsat < 10", "mcv", -1, 270, 0.2),
    ("hcv_liver", "Category.str[0] != '0'", "ALB", -1, 200, 0.2),
]


def cohort(folder, file, disease, marker, sign):
    """A real cohort's sorted results without and with disease."""
    table = pd.read_csv(Path(folder) / f"{file}.csv").dropna(subset=[marker, disease.split()[0].split(".")[0]])
    table = table[table.hip_fracture != 9] if "hip_fracture" in disease else table
    ill = table.eval(disease, engine="python")
    return [np.sort(sign * table[marker][ill == state].to_numpy(float)) for state in (False, True)]


def real(folder, file, disease, marker, sign, patients, act_above):
    """A real cohort's setting, in the form of the synthetic ones."""
    healthy, diseased = cohort(folder, file, disease, marker, sign)
    size = len(healthy) + len(diseased)
    return f"{file}: {marker}", healthy, diseased, len(diseased) / size, min(patients, size // 3), act_above


def populations(folder=None, further=False):
    """The main or the `further` settings: the synthetic ones, and the real ones if the `folder` of cohorts is given."""
    cohorts = [real(folder, *row) for row in (FURTHER_REAL if further else REAL) if folder]
    return [
        Population(name, np.sort(healthy), np.sort(diseased), *design, bool(is_real), further or at % 3 == 2)
        for is_real, rows in enumerate([further_synthetic() if further else synthetic(), cohorts])
        for at, (name, healthy, diseased, *design) in enumerate(rows)
    ]
