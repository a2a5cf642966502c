"""Classification probabilities over 1,000 cut-offs, against SciPy's general multivariate normal."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from timing import best

import diagbayes as db


def _row(job: str, precision: float) -> dict[str, object]:
    mean, sd, limit, cutoffs = -0.01, 0.04, -0.005, np.linspace(-0.15, 0.15, 1000)
    covariance = sd**2 + np.diag([0, 2 * precision**2])
    corners = np.column_stack([np.full_like(cutoffs, limit), cutoffs])

    def ours():
        return db.ChangeModel(mean=mean, sd=sd, precision=precision, true_change=limit).classification(cutoffs).tp

    def peer():
        # SciPy is asked for one of the four shares only; the others follow from it by subtraction.
        return stats.multivariate_normal.cdf(corners, [mean, mean], covariance)

    assert_allclose(ours(), peer(), atol=1e-5)
    return {"job": job, "ours_s": best(ours, 20), "peer": "scipy multivariate_normal.cdf", "peer_s": best(peer, 5)}


def run() -> list[dict[str, object]]:
    """One row for each job: our time and the peer's, in seconds."""
    return [
        _row("classify change at 1,000 cut-offs", precision=0.015),
        _row("classify change at 1,000 cut-offs, correlation 0.99999", precision=0.000126),
    ]


if __name__ == "__main__":
    for row in run():
        print(f"{row['job']}: {1000 * row['ours_s']:.2f} ms, {row['peer_s'] / row['ours_s']:.0f} times {row['peer']}")
