"""A study keeps the right patients, says whom it left out, and refuses what it cannot know."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from scipy import stats

import diagbayes as db


def cohort(patients=60):
    rng = np.random.default_rng(0)
    ill = np.arange(patients) % 3 == 0
    return pd.DataFrame({"ill": ill, "a": rng.lognormal(ill).round(2), "b": rng.integers(1, 50, patients)})


def study_of(frame, **options):
    return db.Study(frame, **{"outcome": "ill", "markers": {"a": "high", "b": "low"}, **options})


def coded(*codes):
    return cohort().assign(ill=np.resize(codes, 60))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (cohort(), {"outcome": "il"}, "Did you mean 'ill'"),
        (cohort(), {"markers": ["a"]}, "markers={"),
        (cohort(), {"markers": {"a": "up"}}, "Write 'low'"),
        (cohort(), {"markers": {"ILL": "high"}}, "both the outcome and a marker"),
        (cohort(), {"postive": 1}, "Did you mean 'positive'"),
        (coded(1), {}, "'1' for every patient"),
        (coded(1, 2), {}, "Say which means disease"),
        (coded("yes", "no"), {}, "Say which means disease"),
        (coded("yes", "no"), {"positive": "yess"}, "Did you mean 'yes'"),
        (coded(0, 1, 9), {}, "'0', '1' and '9'"),
        (coded(1, 2, 2, 9), {"positive": 1}, "row 3, column 'ill' holds '9'"),
        (coded(1, 2, 9), {"positive": 1, "negative": 2}, "row 2, column 'ill' holds '9'"),
        (coded(1, 2), {"positive": 1, "unknown": 1}, "two of positive, negative and unknown"),
        (coded(1, 2), {"positive": [1, 2]}, "0 without"),
        (coded(1, *[0] * 59), {}, "1 with ill = 1 and 59 without"),
        (cohort().assign(a=lambda f: f.a.mask(f.ill)), {}, r"0 with .* \(a: 20\)"),
        (cohort().assign(a=5), {}, "'a' is constant"),
        (cohort().assign(a=lambda f: f.a.mask(f.index == 7, np.inf)), {}, "row 7, column 'a' holds 'inf'"),
        (cohort().assign(a=pd.Timestamp("2024-01-01")), {}, "is a date"),
        (cohort().assign(w=-1), {"weights": "w"}, "cannot be negative"),
        (cohort().iloc[:0], {}, "no rows"),
        (np.zeros((4, 3)), {}, "Give a pandas DataFrame"),
    ],
)
def test_bad_input_names_the_value_and_the_fix(frame, options, message):
    with pytest.raises(ValueError, match=message):
        study_of(frame, **options)


@pytest.mark.parametrize("name", ["treat none", "treat all"])
def test_no_marker_takes_a_strategys_name(name):
    marker = db.Marker(healthy=stats.norm(0, 1), diseased=stats.norm(1, 1), direction="high")
    published = db.from_distributions({name: marker}, prevalence=0.2)
    for attempt in (
        lambda: study_of(cohort().rename(columns={"a": name}), markers={name: "high"}),
        lambda: db.decide(published, db.Costs(tests={name: 1}, treatment=10, disease=100, efficacy=1)),
        lambda: db.decision_curve(published),
    ):
        with pytest.raises(ValueError, match="name of a strategy"):
            attempt()


def test_every_label_is_accounted_for():
    frame = coded("mild", "Severe ", "none", "unknown", "9", None)
    study = study_of(frame, positive=["mild", "severe"], unknown=9)
    assert study.counts == (10, 20) and study.notes() == ["30 of 60 rows left out: ill is missing or unknown."]
    assert study_of(frame, positive="severe", negative=["mild", "none", "unknown"], unknown=9).counts == (30, 10)
    assert study_of(coded("+", "-", "-"), positive="+").counts == (40, 20)


def test_an_outcome_from_a_reference_measurement():
    assert study_of(coded(5.0, 6.1, 7.0).astype({"ill": "float32"}), positive=">=6.1").counts == (20, 40)
    assert study_of(coded("<15", "15", "30", "999"), positive="<15", unknown=999).counts == (30, 15)
    assert study_of(coded("<50", "50-70", "50-70"), positive="<50").counts == (40, 20)


def test_a_missing_marker_does_not_shift_the_prevalence():
    study = study_of(cohort().assign(a=lambda f: f.a.mask(f.ill & (f.index < 30))))
    assert [sample.size for sample in study.samples] == [40, 10]
    assert_equal(study.samples[1].values["b"], cohort().b[30::3].to_numpy())
    assert_allclose(db.fit(study, model="normal").prevalence.mean, 1 / 3)
    assert "10 of 60 patients left out" in study.notes()[0]


@pytest.mark.parametrize(
    "types",
    [
        {"ill": "boolean", "a": "Float64", "b": "Int64"},
        {"ill": "category", "a": "category", "b": "category"},
        {"ill": "bool[pyarrow]", "a": "float64[pyarrow]", "b": "int64[pyarrow]"},
        dict.fromkeys(["ill", "a", "b"], object),
        dict.fromkeys(["ill", "a", "b"], "string"),
    ],
    ids=str,
)
def test_column_types_and_a_duplicated_index(types):
    plain = cohort().assign(a=lambda f: f.a.mask(f.index == 4))
    study = study_of(plain.astype(types).set_axis(np.arange(60)[::-1] // 2))
    assert_equal(study.diseased, plain.ill.to_numpy())
    assert_equal(study.values, {marker: plain[marker].to_numpy() for marker in "ab"})


def test_the_study_and_the_callers_data_are_independent():
    data = np.column_stack([cohort().to_numpy(dtype=float), np.ones(60)])
    before = data.copy()
    study = study_of(pd.DataFrame(data, columns=["ill", "a", "b", "w"], copy=False), weights="w")
    assert_equal(data, before)
    data[:] = 0
    assert_equal([study.diseased, study.values["a"], study.weights], before.T[[0, 1, 3]])


def test_weights_in_any_unit_give_the_weighted_prevalence():
    frame = cohort().assign(w=np.resize([1e200, 2e200, 3e200, 0, np.nan, 1e200], 60))
    study = study_of(frame, weights="w")
    assert_allclose(study.counts[1] / sum(study.counts), 1 / 7)
    assert_allclose(sum(study.counts), 70**2 / 150)
    assert "20 of 60 rows left out: w is missing or zero." in study.notes()


def test_censored_results_rank_beyond_their_limits_and_survive_a_subset():
    study = study_of(cohort().assign(a=np.resize(["<1", "1", "2", ">9", "9"], 60)))
    for part in (study, study.subset(np.arange(10, 40))):
        assert_equal(np.unique(part.values["a"]), [0.5, 1, 2, 9, 9.5])
        for sample in part.samples:
            rows, limits, above = sample.censored["a"]
            assert_equal(sample.values["a"][rows], limits + above - 0.5)
        assert part.resolution("a") == 1


@pytest.mark.parametrize("power", [-12, 0, 12])
@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_resolution_in_any_unit_and_row_order(power, precision):
    frame = cohort(5000).assign(a=lambda f: f.a.round(0).mask(f.index == 4999, 0.25) * 10.0**power)
    for rows in (frame, frame[::-1]):
        assert study_of(rows.astype({"a": precision})).resolution("a") == float(f"1e{power - 2}")


def test_subgroups_share_the_patients_and_the_checks():
    frame = cohort().assign(sex=np.resize(["F", "m", "f ", "M", None], 60))
    groups = study_of(frame, subgroup="sex").subgroups()
    assert {name: len(group) for name, group in groups.items()} == {"F": 24, "m": 24}
    assert "12 of 60 rows left out: sex is missing." in groups["F"].notes()
    with pytest.raises(ValueError, match=r"subgroup sex = x: Too few"):
        study_of(frame.assign(sex=["x"] + ["y"] * 59), subgroup="sex").subgroups()


def test_a_study_keeps_the_users_spelling_and_can_be_pickled():
    study = pickle.loads(pickle.dumps(study_of(cohort(), markers={" A": "high"})))
    assert list(study.markers) == list(study.samples[0].values) == [" A"]


def test_a_study_needs_less_than_twice_its_datas_memory():
    frame = cohort(300_000).astype({"b": float})
    tracemalloc.start()
    study_of(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * frame.memory_usage().sum()
