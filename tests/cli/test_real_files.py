import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polytomy as pt

pytestmark = pytest.mark.filterwarnings("ignore:Read as cp949")


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("cirrhosis.csv", "Status", 0.75),
        ("winequality-white.csv", "quality", 0.5),
        ("korea_fatal_accidents_cp949.csv", "사고유형_대분류", 0.99),
    ],
)
def test_they_fit_predict_and_evaluate(polytomy, fitted, shared_data, name, target, least):
    data = shared_data / "tables" / name
    model = fitted(data, target)
    rows = polytomy("predict", model, data, "--keep", target).rows
    accuracy = polytomy("evaluate", model, data, "--json").figures["accuracy"]
    assert accuracy == pytest.approx((rows[target] == rows["prediction"]).mean())
    assert accuracy > least
    proba = rows.select(pl.col("^p_.*$"))
    assert_allclose(pt.load(model).predict_proba(pt.read_table(data)), proba, atol=1e-12)


def test_a_row_alone_gets_what_it_gets_in_its_file(polytomy, fitted, shared_data, tmp_path):
    data = shared_data / "tables" / "cirrhosis.csv"
    model = fitted(data, "Status")
    header, *lines = data.read_bytes().splitlines(keepends=True)
    for index, line in enumerate(lines):
        if index % 14 == 0:
            (tmp_path / f"{index:03}.csv").write_bytes(header + line)
    alone, whole = (polytomy("predict", model, rows).rows for rows in (tmp_path, data))
    assert_allclose(alone[:, 1:], whole[np.arange(0, len(lines), 14), 1:], rtol=0, atol=1e-14)
