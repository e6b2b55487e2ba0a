import jax
import numpy as np
import pytest

from nearhop.kernels import dense
from nearhop.kernels.backends import cpu_product
from nearhop.kernels.codegen import native

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("rows", "left", "right"),
    [(1, 1, 1), (33, 7, 5), (1500, 6, 64), (2049, 130, 3), (1100, 67, 128), (700, 13, 77)],
)
def test_the_generated_product_matches_float64(rows, left, right):
    a, b = normal(rows, left), normal(rows, right)
    expected = a.astype(float).T @ b
    np.testing.assert_allclose(
        cpu_product.transposed_product(a, b), expected, atol=2e-5 * rows**0.5
    )


@pytest.mark.parametrize(
    "processor",
    [
        native.Processor("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma"),
        native.Processor("aarch64-unknown-linux-gnu", "generic", "+neon"),
    ],
    ids=["avx2", "neon"],
)
def test_the_product_compiles_for_other_processors(processor):
    assert native.object_code(cpu_product.generate(13, 77, processor), processor)[:4] == b"\x7fELF"


@pytest.mark.parametrize("generated", [True, False])
@pytest.mark.parametrize("shape", [(9, 70), (70, 9)])
def test_both_gradients_of_a_tall_product(monkeypatch, generated, shape):
    monkeypatch.setattr(dense, "_WORTH_GENERATING", 0)
    x, matrix, g = normal(600, shape[0]), normal(*shape), normal(600, shape[1])
    gradients = jax.jit(lambda x, matrix: jax.vjp(dense.matmul, x, matrix)[1](g))
    with dense.generated_products(generated):
        assert ("nearhop_" in gradients.lower(x, matrix).as_text()) == generated
        by_x, by_matrix = gradients(x, matrix)
        for_tpu = gradients.trace(x, matrix).lower(lowering_platforms=("tpu",)).as_text()
    np.testing.assert_allclose(by_x, g.astype(float) @ matrix.T, atol=1e-4)
    np.testing.assert_allclose(by_matrix, x.astype(float).T @ g, atol=5e-4)
    assert "custom_call" not in for_tpu


def test_the_gradient_works_under_vmap(monkeypatch):
    monkeypatch.setattr(dense, "_WORTH_GENERATING", 0)
    x, matrices = normal(300, 5), normal(3, 5, 4)
    found = jax.vmap(jax.grad(lambda matrix: (dense.matmul(x, matrix) ** 2).sum()))(matrices)
    np.testing.assert_allclose(found, 2 * (x.astype(float).T @ x) @ matrices, rtol=1e-4, atol=1e-3)
