"""Every public feature, through every interface that it has, at each size of study."""

import subprocess
import sys
import tempfile
import traceback
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from timing import DISEASE, EFFICACY, TREATMENT, cohort, costs_of, duration, patience, study_of, timed

import diagbayes as db
from diagbayes.display import Result

PATIENTS, MARKERS = (200, 7071, 1_000_000), (2, 30)
PATIENCE = 4  # seconds, after which a job is stopped
WORTH = db.Utilities(tp=1, fp=-3, tn=0, fn=0)
CHANGE = {"mean": -0.01, "sd": 0.04, "precision": 0.015, "true_change": -0.005, "interval": 2, "steady": 0.7}


def _interfaces(result):
    """What a notebook asks of `result` to display, draw and explore it."""
    if isinstance(result, Result):
        yield "display", result._repr_html_
    yield "chart", lambda: db.plot(result)._repr_mimebundle_()
    if isinstance(result, db.Decision | db.Posterior | db.PostTest | db.WaitTestTreat | db.ChangeModel):
        yield "explorer", lambda: db.explore(result)._repr_mimebundle_()


def _attempt(job, limit):
    """The time of `job` in words, and its result if it has one. A slow or failing job does not end the run."""
    try:
        with patience(limit):
            seconds, result = timed(job)
        return duration(seconds), result
    except TimeoutError:
        return f"over {limit} s", None
    except Exception as error:
        if str(error).startswith("There is no chart"):
            return "", None
        traceback.print_exc()
        return "**fails**", None


def measure(job, limit=PATIENCE):
    """The time of `job`, and then of each interface to its result, as a user would meet them in turn."""
    first, result = _attempt(job, limit)
    later = {name: _attempt(show, limit)[0] for name, show in _interfaces(result)}
    return {name: text for name, text in {"function": first, **later}.items() if text}


def _command(frame, folder, *options):
    markers = [word for name, price in costs_of(frame).tests.items() for word in ("--marker", name, "high", price)]
    amounts = "--treatment", TREATMENT, "--disease", DISEASE, "--efficacy", EFFICACY
    words = "choose", folder / "cohort.parquet", "--outcome", "ill", *markers, *amounts, *options
    program = [sys.executable, "-c", "import sys; from diagbayes.cli import main; sys.exit(main())"]
    subprocess.run([*program, *map(str, words)], check=True, capture_output=True)


def _choice_jobs(frame, folder):
    """Pairs of a name and a job. Each job starts from one fitted study and its decision, already displayed."""
    frame.to_parquet(folder / "cohort.parquet", compression=None, use_dictionary=False)
    study, costs = study_of(frame.assign(site=np.arange(len(frame)) % 2), subgroup="site"), costs_of(frame)
    posterior = db.fit(study)
    decision, marker = db.decide(posterior, costs), list(study.markers)[-1]
    repr(decision)
    yield "Study", lambda: study_of(frame)
    yield "fit", lambda: db.fit(study)
    for model in ("empirical", "logistic", "lognormal"):
        yield f"fit and decide, {model}", lambda model=model: db.decide(db.fit(study, model=model), costs)
    yield "decide", lambda: db.decide(posterior, costs)
    yield "check_fit", lambda: db.check_fit(posterior)
    yield "credible_band", lambda: db.credible_band(decision, marker)
    yield "good_thresholds", lambda: db.good_thresholds(decision, marker)
    yield "score_threshold", lambda: db.score_threshold(decision, marker, 1.2)
    yield "highest_price", lambda: db.highest_price(decision, marker)
    for feature in (db.sweep, db.what_would_change, db.winner_map, db.partial_evpi, db.value_of_study, db.combine):
        yield feature.__name__, partial(feature, decision)
    yield "apply_rule", lambda: db.apply_rule(decision, frame)
    yield "cross_validate", lambda: db.cross_validate(decision)
    yield "held_out_gain", lambda: db.held_out_gain(db.combine(decision))
    yield "by_subgroup", lambda: db.by_subgroup(decision)
    yield "break_even", lambda: db.break_even(decision, {marker: 400_000}, patients=8000)
    yield "risk_averse", lambda: db.risk_averse(decision, risk_tolerance=1e6, patients=2000)
    yield "roc", lambda: db.roc(study)
    yield "decision_curve", lambda: db.decision_curve(posterior, utilities=costs)
    yield "likelihood_ratio", lambda: db.likelihood_ratio(posterior, 1.2, marker)
    yield "likelihood_curve", lambda: db.likelihood_curve(posterior, marker)
    yield "dichotomising_loss", lambda: db.dichotomising_loss(posterior, 1.2, marker, utilities=costs)
    yield "in_sequence", lambda: db.in_sequence(0.1, values={"m0": 1.2, marker: 1.3}, posterior=posterior)
    yield "independence_cost", lambda: db.independence_cost(posterior, ["m0", marker], utilities=costs)
    yield "report", lambda: db.report(decision, folder / "report.html")
    yield "diagbayes choose", lambda: _command(frame, folder)


def _monitoring_jobs(patients, seed):
    change, rng = db.ChangeModel(**CHANGE), np.random.default_rng([seed, patients])
    times = rng.uniform(1, 2.5, (patients, 3)).cumsum(axis=1)
    scans, repeats = (db.simulate_visits(change, patients, when, seed=seed) for when in (times, [0, 0]))
    read = partial(db.Visits, scans, "measured", patient="patient", time="time", time_unit="years")
    visits = read()
    yield "simulate_visits", lambda: db.simulate_visits(change, patients, times, seed=seed)
    yield "Visits", read
    yield "precision_study", lambda: db.precision_study(repeats, "measured", patient="patient")
    yield "fit_change", lambda: db.fit_change(visits, precision=0.015, direction="loss", interval=2)
    yield "assess_change", lambda: db.assess_change(change, visits, WORTH)
    earlier = db.Visits(scans[:600], "measured", patient="patient", time="time", time_unit="years")
    fitted = db.fit_change(earlier, precision=0.015, direction="loss", interval=2)
    yield "assess_change, fitted model", lambda: db.assess_change(fitted, visits, WORTH)


def _jobs_without_data():
    test, change = {"sensitivity": 0.53, "specificity": 0.75}, db.ChangeModel(**CHANGE)
    marker = db.Marker(healthy=stats.norm(0.66, 0.11), diseased=stats.norm(0.56, 0.09), direction="low")
    costs = db.hip_fracture_costs()
    yield "post_test_probability", lambda: db.post_test_probability(0.35, result="positive", **test)
    yield "post_test", lambda: db.post_test(db.Beta(7, 13), result="positive", **test)
    yield "natural_frequencies", lambda: db.natural_frequencies(0.35, **test)
    yield "Accuracy", lambda: db.Accuracy(tp=670, fp=202, fn=74, tn=640)
    yield "Bands", lambda: db.Bands(diseased=[470, 170, 80, 50], healthy=[20, 80, 170, 1300], edges=[15, 35, 95])
    yield "wait_test_treat", lambda: db.wait_test_treat(0.3, utilities=WORTH, test_cost=0.02, **test)
    yield "from_distributions", lambda: db.decide(db.from_distributions({"neck": marker}, prevalence=0.05), costs)
    yield "check_theorem", lambda: db.check_theorem(marker, costs, 0.05)
    yield "hip_fracture_study", db.hip_fracture_study
    yield "least_significant_change", lambda: db.least_significant_change(precision=0.015)
    yield "reference_change_value", lambda: db.reference_change_value(0.03, 0.06)
    yield "ChangeModel", lambda: db.ChangeModel(**CHANGE)
    yield "compare_criteria", lambda: db.compare_criteria(change, WORTH)
    yield "plan_repeat", lambda: db.plan_repeat(change, WORTH, cost=0.05)
    yield "workbench", db.workbench


def _grid(columns):
    """Rows of a feature and an interface. `columns` gives each column's jobs; the first runs twice, to load modules."""
    rows = {}
    for position, (column, jobs) in enumerate(columns):
        for name, job in jobs:
            if position == 0:
                measure(job, limit=60)
            for interface, text in measure(job).items():
                row = rows.setdefault(name, {}).setdefault(interface, {"Feature": f"`{name}`", "Interface": interface})
                row[column] = text
    return [row for feature in rows.values() for row in feature.values()]


def choice(seed):
    """Everything that starts from a study. Columns are patients × markers."""
    with tempfile.TemporaryDirectory() as folder:
        sizes = [(patients, markers) for markers in MARKERS for patients in PATIENTS]
        return _grid((f"{n:,} × {k}", _choice_jobs(cohort(n, k, seed), Path(folder))) for n, k in sizes)


def visits(seed):
    """Everything that starts from patients' visits. Columns are patients."""
    return _grid((f"{patients:,}", _monitoring_jobs(patients, seed)) for patients in PATIENTS)


def formulas(seed):
    """Everything that needs no data, with one column for each interface."""
    rows = {}
    for row in _grid([("time", _jobs_without_data())]):
        rows.setdefault(row["Feature"], {"Feature": row["Feature"]})[row["Interface"]] = row["time"]
    return list(rows.values())
