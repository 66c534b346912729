import json

import numpy as np
import polars as pl
import pytest

import polytomy as pt

SPECIES = ["setosa", "versicolor", "virginica"]
COSTS = np.array([[0, 1, 1], [1, 0, 1.5], [30, 20, 0]])
PLAIN = "true,setosa,versicolor,virginica\nsetosa,0,1,1\nversicolor,1,0,1.5\nvirginica,30,20,0\n"


@pytest.fixture(scope="module")
def costs(tmp_path_factory):
    path = tmp_path_factory.mktemp("costs") / "costs.csv"
    path.write_text(PLAIN)
    return path


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("text") / "messages.csv"
    kinds = np.take(["refund", "stolen", "=late"], np.arange(60) % 3)
    text = [f"{kind} {' '.join(rng.choice(['my', 'card', 'is', 'now'], 3))}" for kind in kinds]
    pl.DataFrame({"message": text, "amount": rng.normal(size=60), "kind": kinds}).write_csv(path)
    return path


def probabilities(rows):
    return rows.select(pl.col("^p_.*$")).to_numpy()


@pytest.mark.parametrize(
    "options",
    [(), ("--strategy", "ovo", "--calibrate", "platt", "--coverage", 0.9), ("--memory", "2GB")],
)
def test_the_rule_lives_in_the_model_file(polytomy, iris, iris_model, costs, options):
    model = iris_model(*options, "--costs", costs, "--min-confidence", 0.8)
    rows = polytomy("predict", model, iris).rows
    proba = probabilities(rows)
    assert rows["prediction"].to_list() == np.take(SPECIES, (proba @ COSTS).argmin(1)).tolist()
    assert rows["prediction"].to_list() != np.take(SPECIES, proba.argmax(1)).tolist()
    assert rows["expected_cost"].to_numpy() == pytest.approx((proba @ COSTS).min(1))
    assert rows["abstain"].to_list() == (proba.max(1) < 0.8).tolist()
    assert ("set" in rows.columns) == ("--coverage" in options)
    assert pt.load(model).predict(pt.read_table(iris)).tolist() == rows["prediction"].to_list()
    figures = polytomy("inspect", model, "--json").figures
    assert (figures["costs"], figures["min_confidence"]) == (COSTS.tolist(), 0.8)
    assert "abstains below 80%" in polytomy("inspect", model).out


def test_predict_takes_a_rule_or_replaces_part_of_one(polytomy, iris, iris_model, costs):
    stored = iris_model("--costs", costs, "--min-confidence", 0.8)
    expected = polytomy("predict", stored, iris).out
    given = polytomy("predict", iris_model(), iris, "--costs", costs, "--min-confidence", 0.8)
    assert given.out == expected
    lenient = polytomy("predict", stored, iris, "--min-confidence", 0).rows
    assert lenient["prediction"].equals(given.rows["prediction"])
    assert not lenient["abstain"].any()


@pytest.mark.parametrize(
    "text",
    [
        ";virginica;setosa;versicolor\nversicolor;1,5;1;\nvirginica;;30;20\nsetosa;1;;1\n",
        PLAIN.replace(",1", ",$1").replace(",30,20", ",$30,$20").replace("true", ""),
    ],
)
def test_costs_as_people_write_them(polytomy, iris, iris_model, costs, text, tmp_path):
    (tmp_path / "costs.csv").write_text(text)
    found = polytomy("predict", iris_model(), iris, "--costs", tmp_path / "costs.csv")
    assert found.out == polytomy("predict", iris_model(), iris, "--costs", costs).out


def test_classes_that_are_numbers(polytomy, iris, tmp_path):
    data, table, model = (tmp_path / name for name in ("data.csv", "costs.csv", "model"))
    pl.read_csv(iris).with_columns(pl.col("species").rank("dense")).write_csv(data)
    table.write_text(",3,2,1\n1,1,1,0\n2,1.5,0,1\n3,0,20,30\n")
    polytomy("fit", data, "--target", "species", "--C", 1, "--costs", table, "-o", model)
    assert polytomy("inspect", model, "--json").figures["costs"] == COSTS.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("\nsetosa", "\nrose"), "name 'rose', which the model does not know, and"),
        (PLAIN.replace("virginica,30,20,0\n", ""), "no row for 'virginica'"),
        (PLAIN.replace(",20,", ",,"), "predicting 'versicolor' for a true 'virginica'"),
        (PLAIN.replace(",20,", ",high,"), "'high' in column 'versicolor' on line 4"),
        ("0,1,1\n1,0,1\n1,1,0\n", "twice"),
    ],
)
def test_unusable_costs_are_named_before_the_fit(polytomy, iris, text, message, tmp_path):
    (costs := tmp_path / "costs.csv").write_text(text)
    result = polytomy("fit", iris, "--target", "species", "--costs", costs, "-o", tmp_path / "m")
    assert message in result.error


def test_options_that_do_not_go_together(polytomy, iris, iris_model, costs, two_species, fitted):
    fit = ("fit", iris, "--target", "species", "-o", costs.with_name("model"))
    votes = ("--strategy", "ovo", "--rule", "vote")
    assert "not votes" in polytomy(*fit, *votes, "--costs", costs).error
    assert "needs --coverage" in polytomy(*fit, "--never-empty").error
    assert "from 0 to 1" in polytomy(*fit, "--min-confidence", 80).error
    assert "only votes" in polytomy("predict", iris_model(*votes), iris, "--costs", costs).error
    result = polytomy("predict", iris_model(), iris, "--costs", costs, "-o", costs)
    assert "also an input" in result.error
    (two := costs.with_name("two.csv")).write_text(
        "true,versicolor,virginica\nversicolor,0,1\nvirginica,4,0\n"
    )
    binary = fitted(two_species, "species")
    assert "--cutoff" in polytomy("predict", binary, iris, "--costs", two, "--cutoff", 0.2).error


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (("--never-empty",), {"allow_empty": False}),
        (("--set-method", "aps"), {"method": "aps"}),
        (("--set-method", "raps", "--rank-penalty", 0.3), {"method": "raps", "rank_penalty": 0.3}),
    ],
)
def test_sets_are_those_of_python(polytomy, iris, iris_model, flags, options):
    coverage = 0.8 if "allow_empty" in options else 0.98
    rows = polytomy("predict", iris_model("--coverage", coverage, *flags), iris).rows
    table = pt.read_table(iris)
    X = pt.TableEncoder().fit_transform(table.drop("species"))
    model = pt.ConformalClassifier(coverage=coverage, **options).fit(X, table["species"])
    expected = [model.classes_[row].tolist() for row in model.predict_set(X)]
    assert [json.loads(found) for found in rows["set"]] == expected
    assert rows["set_size"].min() == 1


def test_text_with_no_known_word_is_flagged(polytomy, fitted, messages, tmp_path):
    model, new = fitted(messages, "kind", "--text", "message"), tmp_path / "new.csv"
    new.write_text("message,amount\nmy refund,1\nremboursement svp,1\n,1\n")
    result = polytomy("predict", model, new, "--min-confidence", 0.5)
    assert result.rows["no_known_word"].to_list() == [False, True, True]
    for err in (result.err, polytomy("predict", model, new).err):
        assert "no word that the model knows: 'remboursement svp' (1 row), first on line 3" in err
    with pytest.warns(pt.DataWarning, match="no word that the model knows"):
        pt.load(model).predict(pt.read_table(new))
    assert pt.load(model)[0].no_known_word(pt.read_table(new)).tolist() == [False, True, True]


@pytest.mark.parametrize(
    "options",
    [(), ("--strategy", "ovr", "--coverage", 0.9), ("--strategy", "ovo", "--rule", "vote")],
)
def test_explanations_are_those_of_python(polytomy, fitted, messages, options):
    model = fitted(messages, "kind", "--text", "message", *options)
    why = pt.explain(pt.load(model), pt.read_table(messages))
    rows = polytomy("predict", model, messages, "--explain", 2, "--exact").rows
    assert rows["rival"].to_list() == why.rival.tolist()
    assert rows["log_odds"].to_numpy() == pytest.approx(why.log_odds)
    for place in range(2):
        names, values = zip(*(reasons[place] for reasons in why.reasons(2)), strict=True)
        assert tuple(rows[f"reason{place + 1}"]) == names
        assert tuple(rows[f"reason{place + 1}_contribution"]) == pytest.approx(values)

    figures = polytomy("explain", model, messages, "--json", "--top", 3).figures
    assert {c["column"]: c["importance"] for c in figures["importance"]} == pytest.approx(
        why.importance
    )
    assert {word["word"] for word in figures["words"]} == {"refund", "stolen", "late"}

    one = polytomy("explain", model, messages, "--row", 5, "--top", 1, "--json").figures
    assert (one["prediction"], one["reasons"][0]["reason"]) == ("stolen", "message: stolen")
    parts = one["base"] + one["reasons"][0]["contribution"] + one["other_reasons"]
    assert parts == pytest.approx(why.log_odds[4])


def test_explain_prints_and_draws(polytomy, iris, iris_model, tmp_path):
    for name, start in (("a.png", b"\x89PNG"), ("a.svg", b"<svg"), ("a.pdf", b"%PDF")):
        result = polytomy("explain", iris_model(), iris, "--plot", tmp_path / name)
        assert result.out.splitlines()[1].startswith("petal_")
        assert (tmp_path / name).read_bytes().startswith(start)
    title, _, _, *lines = polytomy("explain", iris_model(), iris, "--row", 1).out.splitlines()
    assert title == "Why setosa and not versicolor"
    assert ["sepal_length", "5.1"] in [line.split()[:2] for line in lines]
    assert "150 rows" in polytomy("explain", iris_model(), iris, "--row", 151).error
    assert ".png" in polytomy("explain", iris_model(), iris, "--plot", tmp_path / "a.csv").error


def test_no_rows_and_fewer_reasons_than_asked(
    polytomy, iris, iris_model, fitted, messages, tmp_path
):
    (empty := tmp_path / "empty.csv").write_text(iris.read_text().splitlines()[0] + "\n")
    header = polytomy("predict", iris_model("--min-confidence", 0.5), empty, "--explain", 9).out
    assert header.endswith("reason4,reason4_contribution\n")
    assert "no rows" in polytomy("explain", iris_model(), empty).error
    (short := tmp_path / "short.csv").write_text("message,amount\nrefund,1\n")
    model = fitted(messages, "kind", "--text", "message")
    row = polytomy("predict", model, short, "--explain", 3).rows
    assert (row["reason1"][0], row["reason3"][0]) == ("message: refund", None)
