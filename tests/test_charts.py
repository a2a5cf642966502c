"""Every chart of a study draws, and a user's text in it is never part of an expression."""

import json
import re
from functools import cache

import pytest
import vl_convert
from test_decision import patients

import diagbayes as db

NAME = """x.y['0'] "<script>" \\ & {INJECTED}"""
UNIT = '"INJECTED'


@cache
def decision():
    table = patients().rename(columns={"b": NAME}).assign(site=lambda t: [NAME, "other"] * (len(t) // 2))
    study = db.Study(table, outcome="ill", markers={"a": "high", NAME: "high"}, subgroup="site")
    costs = db.Costs(tests={"a": 1, NAME: 3}, treatment=100, disease=800, efficacy=0.6, unit=UNIT)
    return db.decide(db.fit(study, draws=400), costs)


CHARTS = {
    "decision": lambda d: db.plot(d),
    "whole range": lambda d: db.plot(d, zoom=False),
    "strategies": lambda d: db.plot(d, "strategies"),
    "posterior": lambda d: db.plot(d.posterior),
    "study": lambda d: db.plot(d.posterior.study),
    "fit": lambda d: db.plot(db.check_fit(d.posterior)),
    "sweep": lambda d: db.plot(db.sweep(d, f"price of {NAME}")),
    "acceptability": lambda d: db.plot(db.sweep(d), "acceptability"),
    "tornado": lambda d: db.plot(db.what_would_change(d)),
    "map": lambda d: db.plot(db.winner_map(d, y=f"price of {NAME}")),
    "guideline": lambda d: db.plot(db.score_threshold(d, NAME, 1.2)),
    "good thresholds": lambda d: db.plot(db.good_thresholds(d, NAME)),
    "cross-validation": lambda d: db.plot(db.cross_validate(d, folds=2)),
    "partial EVPI": lambda d: db.plot(db.partial_evpi(d)),
    "further study": lambda d: db.plot(db.value_of_study(d, population=10_000, cost_per_patient=1)),
    "combined": lambda d: db.plot(db.combine(d)),
    "risk aversion": lambda d: db.plot(db.risk_averse(d, risk_tolerance=1e4, patients=100)),
    "break-even": lambda d: db.plot(db.break_even(d, {NAME: 1000}, patients=100)),
    "subgroups": lambda d: db.plot(db.by_subgroup(d)),
    "dichotomising": lambda d: db.plot(db.dichotomising_loss(d.posterior, 1.2, NAME, utilities=d.costs)),
    "ROC": lambda d: db.plot(db.roc(d.posterior)),
    "likelihood ratio": lambda d: db.plot(db.likelihood_curve(d.posterior, NAME)),
}


@pytest.mark.parametrize("draw", CHARTS.values(), ids=CHARTS)
def test_a_users_text_stays_text(draw):
    spec = draw(decision()).to_dict()
    svg = vl_convert.vegalite_to_svg(spec)
    assert "INJECTED" in svg and "<script>" not in svg
    compiled = json.dumps(vl_convert.vegalite_to_vega(spec, vl_version="5.8"))
    expressions = re.findall(r'"(?:signal|expr|test)": "((?:[^"\\]|\\.)*)"', compiled)
    assert not [expression for expression in expressions if "INJECTED" in expression]


def test_a_users_text_stays_text_in_html():
    assert "&lt;script&gt;" in decision()._repr_html_() and "<script>" not in decision()._repr_html_()
