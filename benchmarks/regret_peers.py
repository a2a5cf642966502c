"""Thresholds chosen by other software, given the same studies and the same costs."""

import shutil
import subprocess
from importlib.util import find_spec

import numpy as np
import pandas as pd

CUTPOINTR = """
suppressMessages(library(cutpointr)); set.seed(1)
act_above <- as.numeric(commandArgs(TRUE)[1]); studies <- read.csv(file("stdin"))
for (study in split(studies, studies$study)) cat(sprintf("%.17g\\n", minimize_boot_metric(
    tibble::as_tibble(study), "marker", "ill", metric_func = misclassification_cost,
    cost_fp = act_above, cost_fn = 1 - act_above,
    pos_class = 1, neg_class = 0, direction = ">=", boot_stratify = FALSE, tol_metric = 1e-6, use_midpoints = FALSE
)$optimal_cutpoint))
"""


def cutpointr(studies, act_above):
    """`minimize_boot_metric`: the mean best cut of 50 resamples. With no finite cut, it treats no one."""
    table = pd.concat([study.assign(study=at, ill=study.ill.astype(int)) for at, study in enumerate(studies)])
    command = ["Rscript", "-e", CUTPOINTR, str(act_above)]
    printed = subprocess.run(command, input=table.to_csv(index=False), capture_output=True, text=True, check=True)
    return np.nan_to_num(np.array(printed.stdout.split(), dtype=float), nan=np.inf)


def scikit_learn(studies, act_above):
    """`TunedThresholdClassifierCV` with its defaults, around a logistic regression on the standardised marker."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import make_scorer
    from sklearn.model_selection import TunedThresholdClassifierCV

    def net_benefit(ill, treated):
        return np.mean(treated * (ill - act_above))

    def threshold(study):
        mean, sd = study.marker.mean(), study.marker.std()
        tuned = TunedThresholdClassifierCV(LogisticRegression(), scoring=make_scorer(net_benefit), random_state=0)
        tuned.fit((study[["marker"]].to_numpy() - mean) / sd, study.ill.to_numpy(int))
        line, risk = tuned.estimator_, np.clip(tuned.best_threshold_, 1e-15, 1 - 1e-15)
        if line.coef_.item() <= 0:  # A falling line gives no threshold in the stated direction.
            return np.inf if study.ill.mean() < act_above else -np.inf
        return mean + sd * (np.log(risk / (1 - risk)) - line.intercept_.item()) / line.coef_.item()

    return np.array([threshold(study) for study in studies])


def installed():
    """The peers that can run here, by name."""
    has_cutpointr = shutil.which("Rscript") and not (
        subprocess.run(["Rscript", "-e", "library(cutpointr)"], capture_output=True).returncode
    )
    peers = [("cutpointr", cutpointr, has_cutpointr), ("scikit-learn", scikit_learn, find_spec("sklearn"))]
    return {name: peer for name, peer, present in peers if present}
