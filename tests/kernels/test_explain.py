import jax
import jax.numpy as jnp
import numpy as np

import nearhop

ADJ = nearhop.adjacency([0, 1], [1, 2], 3)
X, W = np.ones((3, 8), np.float32), np.ones((8, 4), np.float32)


def test_it_shows_each_stage_and_the_back_end(capsys):
    def message(src, dst, edge):
        return jax.nn.relu(src["x"] @ (2 * jnp.asarray(W)) + edge) * jnp.exp(dst)

    text = nearhop.explain(ADJ, message, {"x": X}, X[:, 0], X[:2, 0])
    assert capsys.readouterr().out == text + "\n"
    written, staged = text.split("After the passes:\n")
    assert "src['x']: float32[8]" in written and "relu(" in written
    operations = [line.split(" = ")[-1].split("(")[0].strip() for line in staged.splitlines()]
    assert operations == [
        *("once:", "mul"),
        *("for each sender:", "dot_general"),
        *("for each edge, in one loop:", "add", "relu", "sum_over_edges"),
        *("then for each receiver:", "exp", "mul", "return v7"),
        "Back end on cpu:",
        "forward: 1 pass over the edges: jit",
        "backward: 1 pass over the edges: jit",
    ]


def test_it_gives_the_reason_for_a_fallback():
    def message(src, dst, edge):
        return jnp.sort(src * dst)

    assert "xla, because the primitive 'sort'" in nearhop.explain(ADJ, message, X, X)
    assert "error, because the primitive 'sort'" in nearhop.explain(
        ADJ, message, X, X, kernel="jit"
    )
    assert nearhop.explain(ADJ, message, X, X, kernel="xla").endswith(
        "2 passes over the edges: xla"
    )


def test_the_backward_pass_may_fall_back_alone():
    sorts_gradient = jax.custom_vjp(lambda x: x)
    sorts_gradient.defvjp(lambda x: (x, None), lambda _, g: (jnp.sort(g),))
    text = nearhop.explain(ADJ, lambda s, d, e: sorts_gradient(s * W[:, 0] + e), X, None, X[:2])
    *_, forward, backward = text.splitlines()
    assert forward.endswith("jit") and "xla, because the primitive 'sort'" in backward


def test_integers_have_no_backward_pass():
    text = nearhop.explain(ADJ, lambda s, d, e: s, np.arange(3), reduce="max")
    assert text.endswith("backward: no pass over the edges")
