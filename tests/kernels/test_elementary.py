import numba
import numpy as np
import pytest

from dist_rte.kernels.simd.lanes import WIDTH
from dist_rte.kernels.simd.memory import address, allocate_lanes, as_tile

POSITIVE = np.geomspace(1e-12, 80, 2048)
BOTH_SIGNS = np.concatenate([-np.geomspace(1e-12, 39, 1024), np.geomspace(1e-12, 80, 1024)])
ANGLES = np.linspace(-30, 30, 2048)

# In the order of `_apply_all`: NumPy's function, its domain, and the absolute error allowed in float32.
FUNCTIONS = {
    "sqrt": (np.sqrt, POSITIVE, 0),
    "abs": (np.abs, BOTH_SIGNS, 0),
    "exp": (np.exp, BOTH_SIGNS, 0),
    "expm1": (np.expm1, BOTH_SIGNS, 0),
    "log1p": (np.log1p, np.geomspace(1e-12, 1e12, 2048), 0),
    "sinh": (np.sinh, POSITIVE, 0),
    "cosh": (np.cosh, POSITIVE, 0),
    "sin": (np.sin, ANGLES, 3e-7),
    "cos": (np.cos, ANGLES, 3e-7),
    "clamp_min": (lambda x: np.maximum(x, 1), ANGLES, 0),
    "clamp_max": (lambda x: np.minimum(x, 1), ANGLES, 0),
    "maximum": (lambda x: np.maximum(x, -x), ANGLES, 0),
    "atan2 by y": (lambda y: np.arctan2(y, 1), np.geomspace(1e-15, 1e6, 2048), 0),
    "atan2 by x": (lambda x: np.arctan2(1, x), ANGLES, 0),
}


@numba.njit(error_model="numpy")
def _apply_all(values):
    for start in range(0, len(values) // WIDTH, 14):
        x = as_tile(address(values)) + start
        x[0], x[1], x[2], x[3], x[4] = x[0].sqrt(), x[1].abs(), x[2].exp(), x[3].expm1(), x[4].log1p()
        x[5], x[6], x[7], x[8] = x[5].sinh(), x[6].cosh(), x[7].sin(), x[8].cos()
        x[9], x[10], x[11] = x[9].clamp_min(1), x[10].clamp_max(1), x[11].maximum(-x[11])
        x[12], x[13] = x[12].atan2(x[0] * 0 + 1), (x[0] * 0 + 1).atan2(x[13])


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param


def in_lanes(name, arguments, dtype):
    values = allocate_lanes(len(FUNCTIONS) * len(arguments) // WIDTH, dtype)
    values[:] = 1
    own = values.reshape(-1, len(FUNCTIONS), WIDTH)[:, list(FUNCTIONS).index(name)]
    own[:] = arguments.reshape(-1, WIDTH)
    _apply_all(values)
    return own.ravel()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function_agrees_with_numpy(name, dtype):
    function, domain, slack = FUNCTIONS[name]
    expected = function(domain.astype(dtype).astype(np.float64))
    scale = 1 if dtype == np.float32 else 1e-8
    np.testing.assert_allclose(in_lanes(name, domain, dtype), expected, rtol=5e-6 * scale, atol=slack * scale)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_nan_is_passed_on_in_its_own_lane(name, dtype):
    arguments = np.where(np.arange(WIDTH) == 3, np.nan, 0.5)
    assert np.flatnonzero(np.isnan(in_lanes(name, arguments, dtype))).tolist() == [3]


def test_exp_of_a_hidden_negative_is_zero(dtype):
    assert not in_lanes("exp", -np.geomspace(50, 1e30, WIDTH), dtype).any()
