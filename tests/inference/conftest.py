import numpy as np
import pandas as pd
import pytest

import polytomy as pt


@pytest.fixture(scope="session")
def _survey():
    rng = np.random.default_rng(6)
    n = 400
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "age": rng.uniform(20, 70, n),
            "group": rng.choice(["g1", "g2", "g3"], n),
            "flag": rng.random(n) < 0.4,
            "school": rng.integers(40, size=n),
            "count": rng.integers(1, 4, n),
            "w": rng.uniform(0.5, 3, n),
        }
    )
    x, age, g2 = frame.x, frame.age, frame.group == "g2"
    scores = np.column_stack([np.full(n, 0.9), x + 0.7 * g2, 0.04 * (age - 45) - 0.5 * x])
    frame["y"] = np.array(["a", "b", "c"])[(scores + rng.gumbel(size=(n, 3))).argmax(1)]
    return frame


@pytest.fixture
def survey(_survey):
    """400 rows. The outcome y has classes a (the most frequent), b and c."""
    return _survey.copy()


@pytest.fixture(scope="session")
def fitted(_survey):
    return pt.mlogit("y ~ x + age + group", _survey)


@pytest.fixture
def rated(survey):
    """The same rows, with four ordered classes from 0 to 3."""
    latent = survey.x + 0.03 * (survey.age - 45) + 0.7 * (survey.group == "g2")
    noise = np.random.default_rng(7).logistic(size=len(survey))
    return survey.assign(y=np.digitize(latent + noise, [-1, 0.2, 1.5]))
