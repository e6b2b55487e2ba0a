import jax
import numpy as np
import pytest
from jax.test_util import check_grads

import nearhop
from nearhop.kernels import dense
from nearhop.kernels.backends import cpu_product
from nearhop.kernels.codegen import native

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape).astype(np.float32)


def sparse(rows, columns, share):
    """Each run of 200 rows is as full as `share`, or is full, or is empty."""
    shares = np.resize(np.repeat([share, share, 1, share, 0], 200), rows)
    return normal(rows, columns) * (RNG.random((rows, columns)) < shares[:, None])


@pytest.mark.parametrize(
    ("rows", "left", "right"),
    [(1, 1, 1), (33, 7, 5), (1500, 6, 64), (2049, 130, 3), (1100, 300, 141), (700, 64, 77)],
)
def test_the_generated_products_match_float64(rows, left, right):
    product, transposed = jax.jit(cpu_product.product), jax.jit(cpu_product.transposed_product)
    for shares in ((1, 1), (0.05, 1), (1, 0.05), (0.25, 0.25)):
        a, b, matrix = (
            sparse(rows, left, shares[0]),
            sparse(rows, right, shares[1]),
            normal(left, right),
        )
        np.testing.assert_allclose(product(a, matrix), a.astype(float) @ matrix, atol=1e-4)
        np.testing.assert_allclose(transposed(a, b), a.astype(float).T @ b, atol=2e-5 * rows**0.5)


def test_a_row_has_the_same_bits_among_sparse_rows_and_among_full_ones():
    a, matrix = sparse(96, 64, 0.05), normal(64, 77)
    among_full = np.vstack([a[:1], normal(95, 64)])
    product = jax.jit(cpu_product.product)
    np.testing.assert_array_equal(product(a, matrix)[0], product(among_full, matrix)[0])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_skipping_zeros_hides_nothing_that_is_not_finite(bad):
    a, b, matrix = sparse(200, 64, 0.05), normal(200, 77), normal(64, 77)
    a[3, 5] = b[17, 70] = matrix[9, 2] = bad
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(cpu_product.product(a, matrix), a @ matrix, atol=1e-4)
        np.testing.assert_allclose(cpu_product.transposed_product(a, b), a.T @ b, atol=1e-4)


@pytest.mark.parametrize(
    "processor",
    [
        native.Processor("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma"),
        native.Processor("aarch64-unknown-linux-gnu", "generic", "+neon"),
        native.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"),
    ],
    ids=["avx2", "neon", "avx512"],
)
def test_the_product_compiles_for_other_processors(processor):
    for generate in (cpu_product.generate, cpu_product.generate_transposed):
        assert native.object_code(generate(13, 77, processor), processor)[:4] == b"\x7fELF"


@pytest.mark.parametrize("lanes", [4, 16])
def test_the_products_are_right_with_other_lanes(monkeypatch, lanes):
    """LLVM maps vectors of any length onto the registers that this processor has."""
    monkeypatch.setattr(native.Processor, "lanes", lanes)
    for name in ("generate", "generate_transposed"):  # Their caches do not know of the change.
        monkeypatch.setattr(cpu_product, name, getattr(cpu_product, name).__wrapped__)
    assert f"fmuladd.v{lanes}f32" in cpu_product.generate(83, 139, native.host())
    a, b, matrix = sparse(700, 83, 0.1), sparse(700, 139, 1), normal(83, 139)
    np.testing.assert_allclose(cpu_product.product(a, matrix), a @ matrix, atol=1e-4)
    np.testing.assert_allclose(cpu_product.transposed_product(b, a), b.T @ a, atol=1e-3)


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


def test_a_tall_product_has_every_derivative(monkeypatch):
    monkeypatch.setattr(dense, "_WORTH_GENERATING", 0)
    check_grads(dense.matmul, (normal(300, 5), normal(5, 4)), order=2, eps=0.01, atol=0.05)


def test_a_large_product_can_be_exported_and_divided_among_devices(monkeypatch):
    monkeypatch.setattr(dense, "_WORTH_GENERATING", 0)
    x, matrix = normal(512, 5), normal(5, 20)
    product = jax.jit(lambda x, matrix: dense.matmul(x, matrix))
    assert "nearhop_" in product.lower(x, matrix).as_text()
    exported = jax.export.export(product)(x, matrix)
    np.testing.assert_allclose(exported.call(x, matrix), x @ matrix, atol=1e-5)
    by_rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "d"), jax.P("d"))
    divided = product(jax.device_put(x, by_rows), matrix)
    assert divided.sharding.shard_shape(divided.shape) == (256, 20)
    np.testing.assert_allclose(divided, x @ matrix, atol=1e-5)


@pytest.mark.parametrize("rounded", [False, True])
def test_a_tall_product_inside_a_message_is_generated_in_float32(rounded):
    x, matrix = normal(2, 256, 1), normal(1, 2)
    adj = nearhop.adjacency([0, 1], [1, 0], 2, kernel="jit")
    with dense.rounded_products(rounded):
        found = adj.propagate(lambda src, dst, _: dense.matmul(src * dst, matrix), x, x)
    np.testing.assert_allclose(found, (x * x[::-1]) @ matrix, atol=1e-5)
