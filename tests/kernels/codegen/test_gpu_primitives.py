"""The checks of each primitive and function, on a warp's lanes."""

import numpy as np
import pytest
from kernels.codegen import test_primitives, test_transcendental

# The work assignment has no bearing on arithmetic.
pytestmark = pytest.mark.parametrize("backend", ["gpu_scheduler"], indirect=True)


@pytest.mark.parametrize("group", test_primitives.GROUPS)
def test_primitives_agree_with_jax(backend, group):
    test_primitives.test_generated_code_agrees_with_jax(group)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_accurate(backend, dtype):
    test_transcendental.test_accuracy_and_special_values(backend, dtype)
