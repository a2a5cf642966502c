"""The clock and the synthetic cohorts that the speed benchmarks share."""

import signal
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd

import diagbayes as db

TREATMENT, DISEASE, EFFICACY = 2_000, 40_000, 0.5


def timed(job):
    """The seconds that `job` takes on the wall clock, and what it returns."""
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def best(job, repeats):
    """The shortest of several runs, in seconds."""
    return min(timed(job)[0] for _ in range(repeats))


@contextmanager
def patience(seconds):
    """Raise TimeoutError in whatever is still running after this long."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def duration(seconds):
    """A time for reading, to two significant digits or more."""
    value, unit = (seconds, "s") if seconds >= 1 else (1000 * seconds, "ms")
    return f"{value:.0f} {unit}" if value >= 10 else f"{value:.2g} {unit}"


def cohort(patients, markers, seed):
    """A synthetic cohort. A tenth are `ill`, and the markers m0, m1, ... are lognormal, correlated and unrounded."""
    rng = np.random.default_rng([seed, patients, markers])
    ill, shared = rng.permutation(patients) < patients // 10, rng.standard_normal(patients)
    shifts = np.linspace(0.7, 1.3, markers)
    values = {f"m{j}": np.exp(0.3 * (d * ill + rng.normal(0.6 * shared, 0.8))) for j, d in enumerate(shifts)}
    return pd.DataFrame({"ill": ill, **values})


def study_of(frame, **options):
    """The study of a `cohort`."""
    return db.Study(frame, outcome="ill", markers={name: "high" for name in frame if name.startswith("m")}, **options)


def costs_of(frame):
    """Costs for a `cohort`, in which the better tests are dearer."""
    prices = {name: 20 + 5 * int(name[1:]) for name in frame if name.startswith("m")}
    return db.Costs(tests=prices, treatment=TREATMENT, disease=DISEASE, efficacy=EFFICACY)
