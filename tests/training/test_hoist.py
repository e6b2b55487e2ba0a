import jax
import jax.numpy as jnp
import numpy as np

from nearhop.training.hoist import hoist

A = jnp.asarray(np.random.default_rng(0).normal(size=(6, 6)), jnp.float32)
V = np.linspace(-1, 1, 6, dtype=np.float32)


def remaining(hoisted, *varying):
    return str(jax.make_jaxpr(hoisted.rest)(hoisted.values, *varying))


def test_constant_work_leaves_and_the_result_is_unchanged():
    def fn(constants, v, scale):
        table = jax.jit(jnp.cumsum)(constants["a"]).reshape(6, 6) @ constants["a"]
        jnp.sin(v), jnp.cos(constants["unused"])
        return {"y": table @ v * scale, "table": table, "one": 1.0}

    constants = {"a": A, "unused": V}
    hoisted = hoist(fn, constants, jax.ShapeDtypeStruct((6,), np.float32), np.float32(0))
    assert [value.shape for value in hoisted.values] == [(6, 6)]
    text = remaining(hoisted, V, np.float32(2))
    assert text.count("dot_general") == 1
    assert not any(name in text for name in ("cumsum", "sin", "cos"))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-5),
        jax.jit(hoisted.rest)(hoisted.values, V, np.float32(2)),
        fn(constants, V, 2.0),
    )


def test_constants_that_are_only_read_or_viewed_are_not_copied():
    hoisted = hoist(lambda a, v: (a @ v, a.T @ v, a.reshape(36)[None] * v[0]), A, V)
    assert [value.unsafe_buffer_pointer() for value in hoisted.values] == [
        A.unsafe_buffer_pointer()
    ]


def test_cheap_work_that_grows_is_recomputed_from_its_small_source():
    def fn(a, v):
        column = a.sum(axis=1)
        wide = jnp.where(jnp.arange(500) % 2, jnp.exp(column[:, None] * jnp.ones(500)), 0)
        return v @ jax.nn.relu(wide + 1)

    hoisted = hoist(fn, A, V)
    assert [value.shape for value in hoisted.values] == [(6,)]
    assert "reduce_sum" not in remaining(hoisted, V)
    np.testing.assert_allclose(hoisted.rest(hoisted.values, V), fn(A, V), rtol=1e-5)


def test_closed_over_arrays_become_arguments():
    hoisted = hoist(lambda _, v: A @ v, None, V)
    assert not jax.make_jaxpr(hoisted.rest)(hoisted.values, V).consts
    np.testing.assert_allclose(hoisted.rest(hoisted.values, V), A @ V)


def test_effects_happen_at_every_call_and_never_while_hoisting():
    calls = []

    def fn(a, v):
        jax.debug.callback(calls.append, a.sum())
        return v * a.max()

    hoisted = hoist(fn, A, V)
    jax.effects_barrier()
    assert not calls
    step = jax.jit(hoisted.rest)
    step(hoisted.values, V), step(hoisted.values, V)
    jax.effects_barrier()
    np.testing.assert_allclose(calls, [A.sum()] * 2, rtol=1e-6)


def test_equal_large_results_are_held_once():
    big = np.arange(2**18, dtype=np.float32)
    first = hoist(lambda c, v: c * 2 + v, big, V[0])
    second = hoist(lambda c, v: (c * 2 - v, c * 3 - v), big, V[0], share=first.values)
    assert sorted(value is first.values[0] for value in second.values) == [False, True]
    np.testing.assert_array_equal(second.rest(second.values, V[0]), [big * 2 + 1, big * 3 + 1])
