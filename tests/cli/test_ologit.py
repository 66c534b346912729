import json
import shlex

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import polytomy as pt

ORDER = ["no", "yes, some", "yes"]


@pytest.fixture
def answers(tmp_path, monkeypatch):
    rng, n = np.random.default_rng(0), 300
    x, sex = rng.normal(size=n), rng.choice(["f", "m"], n)
    score = np.digitize(x + (sex == "m") + rng.logistic(size=n), [-0.5, 1])
    columns = {"y": np.array(ORDER)[score], "score": 9 + score, "x": x, "sex": sex}
    frame = pl.DataFrame(columns | {"site": rng.integers(3, size=n)})
    monkeypatch.chdir(tmp_path)
    frame.write_csv("data.csv")
    return frame


def record(polytomy, line):
    done = polytomy(*shlex.split(line), "--json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def column(table, name):
    return [row[name] for row in table["rows"]]


def test_the_command_gives_what_python_does(polytomy, answers, tmp_path):
    found = record(
        polytomy,
        """ologit data.csv 'y ~ x + sex' --order 'no,"yes, some",yes' --non-parallel sex """
        "--odds-ratios --test lr --test-parallel wald --effects --plot a.svg -o a.md",
    )
    fit = pt.ologit("y ~ x + sex", answers, ORDER, non_parallel="sex")
    assert found["classes"] == ORDER
    assert_allclose(column(found, "estimate"), [*fit.coef, *fit.thresholds])
    assert_allclose(column(found["odds_ratios"], "odds_ratio"), np.exp(fit.coef))
    assert_allclose(column(found["test"], "p"), fit.test(method="lr")["p"])
    assert_allclose(column(found["test_parallel"], "p"), fit.test_parallel()["p"])
    assert_allclose(column(found["effects"], "se"), fit.effects()["se"])
    assert "proportional odds" in (tmp_path / "a.md").read_text()
    assert (tmp_path / "a.svg").stat().st_size


@pytest.mark.usefixtures("answers")
def test_numbers_have_an_order_and_words_do_not(polytomy):
    assert record(polytomy, "ologit data.csv score~x --link probit")["classes"] == [9, 10, 11]
    assert record(polytomy, "ologit data.csv score~x --order 11,10,9")["classes"] == [11, 10, 9]
    done = polytomy("ologit", "data.csv", "y ~ x")
    assert done.status == 1
    assert "--order" in done.err


@pytest.mark.parametrize("command", ["mlogit", "ologit"])
def test_subgroups_and_differences(polytomy, answers, command):
    line = "--by site --at sex --difference sex --difference site"
    found = record(polytomy, f"{command} data.csv score~x*sex {line}")["probabilities"]
    table = getattr(pt, command)("score ~ x * sex", answers).probabilities
    expected = table({"sex": None}, by=answers["site"]).difference("sex").difference("site")
    assert column(found, "site") == ["1 vs 0"] * 3 + ["2 vs 0"] * 3
    assert_allclose(column(found, "z"), expected["z"])
