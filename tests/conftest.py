import os
from pathlib import Path

import numpy as np
import pytest

from polytomy.fitting import choose_solver

# The same code must run whatever is in the cache, and no builder may outlive the tests.
os.environ["POLYTOMY_COMPILE"] = "foreground"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Public data sets, a Dask cluster, and each of scikit-learn's estimator checks.
_SLOW_FIXTURES = {"shared_data", "client", "check"}
# Further tests of over half a second. A `slow` mark on the test itself does the same.
_SLOW_TESTS = {
    "cli/test_combinations.py": [
        "test_a_device_changes_no_answer",
        "test_the_command_line_python_and_onnx_agree",
    ],
    "cli/test_compare.py": [
        "test_the_kernel_is_tried_where_it_is_affordable",
        "test_the_report_and_a_model_for_raw_rows",
    ],
    "cli/test_fit.py": [
        "test_a_mistake_is_one_line_and_leaves_the_old_model",
    ],
    "cli/test_mistakes.py": [
        "test_columns_that_give_the_target_away_together",
        "test_counts_compare_as_their_cases_do",
    ],
    "cli/test_mlogit.py": [
        "test_separation_is_reported_and_firth_gives_effects",
    ],
    "cli/test_ordinal.py": [
        "test_compare_scores_every_method_in_ranks",
    ],
    "cli/test_predict.py": [
        "test_every_model_from_python_works_without_an_encoder",
    ],
    "cli/test_program.py": [
        "test_a_signal_ends_a_wait_for_input_and_leaves_the_old_output",
        "test_closed_streams_are_empty_ones",
        "test_help_and_predict_import_nothing_heavy",
        "test_it_reads_a_pipe_and_ends_quietly_when_its_reader_does",
    ],
    "core/test_compilation.py": [
        "test_a_kernel_runs_on_a_damaged_or_full_cache",
        "test_a_second_builder_ends_at_once",
        "test_the_builder_outlives_the_fit_at_low_priority_and_holds_no_pipe",
        "test_with_an_empty_cache_fits_run_at_once_on_array_code",
    ],
    "core/test_objective.py": [
        "test_kernels_give_the_same_values_and_derivatives",
        "test_kernels_never_overstate_curvature_and_at_full_precision_are_exact",
    ],
    "io/test_commands.py": [
        "test_a_warning_to_a_closed_pipe_does_not_lose_the_fit",
    ],
    "kernel/test_command_line.py": [
        "test_every_command_takes_the_model",
    ],
    "kernel/test_estimator.py": [
        "test_in_blocks",
        "test_on_tensors",
        "test_wrappers_search_once_and_their_sets_cover",
    ],
    "kernel/test_optimum.py": [
        "test_an_exact_pair_is_within_its_certified_gap_of_the_dense_solution",
        "test_the_search_is_as_good_as_the_best_of_a_grid_judged_on_the_test_rows",
        "test_the_search_keeps_what_is_given_and_follows_the_units",
    ],
    "one_vs_one_fit/test_pairs.py": [
        "test_each_class_against_the_rest_from_cold_and_warm_starts",
        "test_one_stalled_pair_does_not_cost_the_others_their_span",
        "test_scores_that_rounding_has_moved_prove_nothing_in_the_span",
        "test_sparse_rows",
        "test_the_kernels_reach_the_optimum_and_bound_the_gap",
    ],
    "pairwise/test_external.py": [
        "test_weights_reach_every_step_of_a_pipeline",
    ],
    "pairwise/test_hard_inputs.py": [
        "test_predict_is_always_the_argmax",
        "test_scikit_learns_estimator_checks",
    ],
    "pairwise/test_other_libraries.py": [
        "test_an_inner_estimator_that_declines_weights_gets_none",
    ],
    "pairwise/test_votes.py": [
        "test_tensors_give_what_arrays_give",
    ],
    "preprocessing/test_guesses.py": [
        "test_a_guess_is_a_warning_that_an_option_settles",
        "test_a_reading_that_only_custom_settles",
        "test_cycles_follow_the_local_clock",
    ],
    "preprocessing/test_vectors.py": [
        "test_every_file_gives_the_model_of_the_array",
    ],
    "regularisation/test_choosing_c.py": [
        "test_the_path_and_the_final_model_equal_fits_from_cold",
    ],
    "regularisation/test_lasso.py": [
        "test_agrees_with_bound_constrained_bfgs",
        "test_coordinate_descent_on_thinned_rows_with_many_classes_and_outliers",
        "test_first_order_methods_equal_the_matrix_method",
        "test_wide_separable_data_with_a_class_of_one_row",
    ],
    "regularisation/test_stacked_folds.py": [
        "test_hard_rows_choose_as_exact_fits_do",
    ],
    "softmax/test_estimator.py": [
        "test_small_fits_wait_for_no_compiler",
        "test_threads_share_nothing_and_blas_is_left_as_it_was",
    ],
    "softmax/test_hard_inputs.py": [
        "test_layouts_give_the_same_model_and_are_untouched",
        "test_units_and_repeats_do_not_matter_without_a_penalty",
    ],
    "softmax/test_optimum.py": [
        "test_awkward_problems_reach_the_optimum",
        "test_it_is_scikit_learns_model",
        "test_wide_data_reaches_the_optimum",
    ],
    "solvers/test_every_solver.py": [
        "test_the_gap_bounds_the_excess_over_the_optimum",
        "test_working_sets_too_large_for_a_matrix",
    ],
    "solvers/test_hard_inputs.py": [
        "test_a_fit_that_stops_short_still_bounds_its_excess",
        "test_a_lasso_beside_a_sentinel",
        "test_a_sweep_has_no_false_claim_and_no_warning",
        "test_far_more_features_than_rows",
        "test_wide_columns_over_eight_decades",
    ],
    "tables/test_hard_inputs.py": [
        "test_new_rows_get_the_probabilities_of_the_full_file",
        "test_python_and_the_command_line_fit_the_same_model",
    ],
    "tables/test_properties.py": [
        "test_a_damaged_table_is_read_or_refused_with_our_error",
        "test_any_table_in_any_dialect_reads_back_equal",
    ],
    "tables/test_reading.py": [
        "test_a_late_batch_that_is_spelled_otherwise",
    ],
}


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets beside the checkout; tests skip when it is absent."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the folder of public data sets is absent")
    return SHARED_DATA


@pytest.fixture
def plain():
    """300 rows, 4 columns, 3 classes. With no penalty: log loss 0.71436, accuracy 0.69."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    W = rng.normal(size=(4, 3))
    return X, (X @ W + rng.gumbel(size=(300, 3))).argmax(1)


@pytest.fixture
def kernels(monkeypatch):
    """Sends problems of any size to the kernels that larger ones would get."""
    monkeypatch.setattr(choose_solver, "SMALL_NEWTON", 0)
    monkeypatch.setattr(choose_solver, "TOY_PAIRS", 0)


@pytest.fixture(params=["arrays", "kernels"])
def engine(request):
    """Runs a test on the array code, and again on the kernels."""
    if request.param == "kernels":
        request.getfixturevalue("kernels")


def pytest_collection_modifyitems(items):
    for item in items:
        listed = _SLOW_TESTS.get(item.path.relative_to(Path(__file__).parent).as_posix(), ())
        if _SLOW_FIXTURES.intersection(item.fixturenames) or item.originalname in listed:
            item.add_marker(pytest.mark.slow)


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the names of tests, and compressed bytes hold the time."""
    return argname if isinstance(val, bytes) else None
