"""Write health.dta, the synthetic survey of docs/guides/survey.md, in the current folder."""

from datetime import datetime

import numpy as np
import pandas as pd

rng = np.random.default_rng(1)
n, unit = 2400, np.arange(30).repeat(80)
age, smoker = rng.integers(8, 80, n), rng.random(n) < rng.uniform(0.1, 0.5, 30)[unit]
school = rng.integers(3, size=n)
frailty = 0.03 * (age - 45) + 0.6 * smoker - 0.3 * school + rng.normal(0, 0.4, 30)[unit]
people = {
    "health": 1 + np.digitize(frailty + rng.logistic(size=n), [0, 1.5]),
    "age": age,
    "smoker": smoker.astype(int),
    "school": 1 + school,
    "stratum": 1 + unit // 2,
    "psu": 1 + unit % 2,
    "weight": rng.uniform(2000, 9000, 30)[unit] * np.where(age > 60, 0.5, 1),
}
pd.DataFrame(people).to_stata(
    "health.dta",
    write_index=False,
    time_stamp=datetime(2024, 1, 1),  # so that every run writes the same bytes
    variable_labels={
        "health": "Self-rated health",
        "age": "Age, a year",
        "smoker": "Smokes",
        "school": "Schooling",
    },
    value_labels={
        "health": {1: "good", 2: "fair", 3: "poor"},
        "smoker": {0: "no", 1: "yes"},
        "school": {1: "primary", 2: "secondary", 3: "degree"},
    },
)
