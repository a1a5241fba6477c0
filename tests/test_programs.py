import jax
import numpy as np
import pytest

from redjax.ops import programs
from redjax.ops.backend import plain_definitions


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """Calling it runs a function as a new process would, and says whether it was traced."""
    monkeypatch.setattr(programs, "_path", lambda name: tmp_path / name)

    def run(factor, values):
        seen = []

        def scaled(factor, tree):
            seen.append(factor)
            return {"sum": jax.numpy.sort(tree["x"] * factor).cumsum()}

        result = programs.StoredJit(scaled, static=1)(factor, {"x": values})
        np.testing.assert_array_equal(result["sum"], np.sort(values * factor).cumsum())
        return bool(seen)

    return run


def test_a_program_is_traced_once_for_each_setting_type_and_source(traces, monkeypatch):
    values = np.arange(5, dtype="f")
    assert [traces(2, values), traces(2, -values), traces(3, values)] == [True, False, True]
    assert [traces(2, values[:4]), traces(2, values.astype("i"))] == [True, True]
    with plain_definitions():
        assert traces(2, values)
    monkeypatch.setattr(programs, "_our_source", lambda: "edited")
    assert [traces(2, values), traces(2, values)] == [True, False]


def test_a_damaged_program_is_compiled_again(traces, tmp_path):
    values = np.arange(5, dtype="f")
    traces(2, values)
    largest = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-9] + bytes(9))
    assert [traces(2, values), traces(2, values)] == [True, False]


def test_programs_that_differ_only_in_what_they_leave_unused_are_kept_apart(traces):
    double = programs.StoredJit(lambda which, *arrays: 2 * arrays[which], static=1)
    one, two, longer = np.ones(3), np.full(3, 2.0), np.ones(4)
    results = double(0, one, two), double(1, one, two), double(0, one, longer)
    assert [result[0] for result in results] == [2, 4, 2]
