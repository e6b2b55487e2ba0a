"""What a message may do beyond arithmetic, and the errors for what it may not."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from kernels import plain
from kernels.dense import assert_close

import nearhop
from nearhop import NearhopError

X = np.random.default_rng(0).standard_normal((plain.NODES, 4), np.float32)
ADJ = nearhop.adjacency(plain.SENDERS, plain.RECEIVERS, plain.NODES)
KEY = jax.random.key(0)


class Mlp(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(nn.relu(nn.LayerNorm()(nn.Dense(5)(x))))


class Outside(nn.Module):
    @nn.compact
    def __call__(self, run, x):
        mlp = Mlp()
        return run(lambda s, d, e: mlp(s * d) + mlp(s), x, x)


class Inline(nn.Module):
    @nn.compact
    def __call__(self, run, x):
        return run(lambda s, d, e: nn.Dense(3)(s * d) * Mlp()(d), x, x)


class InSetup(nn.Module):
    def setup(self):
        self.layers = nn.Sequential([nn.Dense(5), nn.tanh, nn.Dense(3)])

    def message(self, s, d, e):
        return self.layers(s * d)

    def __call__(self, run, x):
        return run(self.message, x, x)


class Method(nn.Module):
    def message(self, s, d, e):
        return nn.Dense(3, name="dense")(s * d)

    @nn.compact
    def __call__(self, run, x):
        return run(self.message, x, x)


class Parameter(nn.Module):
    @nn.compact
    def __call__(self, run, x):
        w = self.param("outside", nn.initializers.normal(1), (4,))
        return run(lambda s, d, e: s * w + d * self.param("inside", nn.initializers.ones, 4), x, x)


class Scale(nn.Module):
    def setup(self):
        self.factor = 2 * self.param("w", nn.initializers.normal(1), (4,))

    def __call__(self, x):
        return self.factor * x


class UsedAgain(nn.Module):
    """Its modules first run inside a message, and then outside it and in another."""

    @nn.compact
    def __call__(self, run, x):
        scale, dense = Scale(), nn.Dense(4)
        h = scale(dense(run(lambda s, d, e: scale(dense(s * d)), x, x)))
        return run(lambda s, d, e: dense(s), h)


@pytest.mark.parametrize("kind", [Outside, Inline, InSetup, Method, Parameter, UsedAgain])
def test_flax_submodules(kind):
    model, run = kind(), plain.on("jit")
    variables = model.init(KEY, plain.propagate, X)
    assert_close(model.init(KEY, run, X), variables)
    with jax.checking_leaks():
        assert_close(plain.quick_jit(lambda key, x: model.init(key, run, x))(KEY, X), variables)
    got, expected = (
        plain.with_gradients(lambda v, x, run=run: model.apply(v, run, x), variables, X)
        for run in (run, plain.propagate)
    )
    assert_close(got, expected)


@pytest.fixture
def nnx():
    return pytest.importorskip("flax.nnx", exc_type=ImportError)  # it may lag behind JAX


def test_nnx_modules(nnx):
    graph, state = nnx.split(nnx.Linear(4, 3, rngs=nnx.Rngs(0)))

    def layer(run, state, x):
        linear = nnx.merge(graph, state)
        return run(lambda s, d, e: nnx.relu(linear(s * d)), x, x)

    got, expected = (
        plain.with_gradients(lambda *args, run=run: layer(run, *args), state, X)
        for run in (plain.on("jit"), plain.propagate)
    )
    assert_close(got, expected)


class Calls(nn.Module):
    function: object

    @nn.compact
    def __call__(self, x):
        return nearhop.propagate(ADJ, lambda s, d, e: self.function(self, s), x)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit], ids=["eager", "jitted"])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda m, s: s * m.param("w", lambda key: s), "outside it"),
        (lambda m, s: nn.Dropout(0.5, deterministic=False)(s), "Dropout.*fold_in"),
    ],
    ids=["param", "dropout"],
)
def test_a_form_that_cannot_work_shows_the_fix(transform, function, error):
    with pytest.raises(NearhopError, match=error):
        transform(Calls(function).init)({"params": KEY, "dropout": KEY}, X)


def test_flax_dropout_is_refused_only_when_it_draws():
    off = Calls(lambda m, s: nn.Dropout(0.5, deterministic=True)(s))
    assert_close(off.apply({}, X), nearhop.aggregate(ADJ, X))
    on = Calls(lambda m, s: nn.Dropout(0.5, deterministic=False)(s))
    with pytest.raises(NearhopError, match="same ones"):
        on.apply({}, X, rngs={"dropout": KEY})


def test_batch_statistics_cannot_be_updated_from_one_edge():
    model = Calls(lambda m, s: nn.BatchNorm(use_running_average=False)(s[None])[0])
    with pytest.raises(NearhopError, match="update a Flax variable"):
        model.apply(model.init(KEY, X), X, mutable=["batch_stats"])


@pytest.mark.parametrize(
    "draw",
    [
        lambda: jax.random.normal(KEY, (4,)),
        lambda: jax.random.uniform(jax.random.PRNGKey(0), (4,)),
        lambda: jax.random.uniform(jax.random.key(0), (4,)),
        lambda: jax.random.gamma(KEY, 2.0),
    ],
)
def test_one_key_for_all_edges_is_refused(draw):
    with pytest.raises(NearhopError, match="same ones"):
        nearhop.propagate(ADJ, lambda s, d, e: s * draw(), X)


def test_nnx_dropout_is_refused(nnx):
    dropout = nnx.Dropout(0.5, rngs=nnx.Rngs(0))
    with pytest.raises(NearhopError, match="Flax variable"):
        nearhop.propagate(ADJ, lambda s, d, e: dropout(s), X)


@pytest.mark.filterwarnings("ignore:nearhop runs this message on XLA")
@pytest.mark.parametrize("form", ["fold_in", "split", "raw"])
def test_a_key_for_each_edge(form):
    edge, key_of = {
        "fold_in": (ADJ.edge_ids, lambda edge: jax.random.fold_in(KEY, edge)),
        "split": (jax.random.split(KEY, plain.EDGES), lambda edge: edge),
        "raw": (jax.random.split(jax.random.PRNGKey(0), plain.EDGES), lambda edge: edge),
    }[form]

    def message(s, d, e):
        return s * jax.random.bernoulli(key_of(e), 0.5, s.shape)

    got, expected = (
        plain.with_gradients(lambda x, run=run: run(message, x, None, edge), X)
        for run in (plain.on("auto"), plain.propagate)
    )
    assert_close(got, expected)


def copy(s, d, e):
    return s


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: ADJ.propagate(lambda s, d, e: s if s[0] > 0 else -s, X), "jnp.where"),
        (lambda: ADJ.propagate(lambda s, d, e: np.tanh(s), X), "jax.numpy"),
        (lambda: ADJ.propagate(lambda s, d, e: s[s > 0], X), "jnp.where"),
        (lambda: ADJ.propagate(lambda s, d, e: X[e], X, None, ADJ.edge_ids), "jax.numpy"),
        (lambda: ADJ.propagate(lambda s: s, X), r"message\(src, dst, edge\)"),
        (lambda: ADJ.propagate(lambda s, d, e: None, X), "no values"),
        (lambda: ADJ.propagate(lambda s, d, e: s * 1j, X), "complex"),
        (lambda: ADJ.propagate(copy, X, reduce="softmax"), r"\(logits, values\)"),
        (lambda: ADJ.propagate(lambda s, d, e: (s[:3], s), X, reduce="softmax"), r"\(3,\)"),
        (lambda: ADJ.propagate(copy, X, reduce="median"), "sum, mean"),
        (lambda: ADJ.propagate(copy, X, kernel="fast"), "auto, xla"),
        (lambda: ADJ.propagate(copy, X, loops=True), "missing"),
        (lambda: ADJ.propagate(copy, X[1:]), "12 rows"),
        (lambda: ADJ.propagate(copy, X, X[1:]), "12 rows"),
        (lambda: ADJ.propagate(copy, X, X, X), "30 rows"),
        (lambda: ADJ.propagate(copy, X, X, ADJ.edge_ids, loops="add"), "loop_edge"),
        (lambda: nearhop.aggregate(ADJ, X, "softmax"), "propagate"),
        (lambda: nearhop.aggregate(ADJ, X, weights=np.ones((30, 3))), "one weight for each"),
        (lambda: nearhop.aggregate(X, ADJ), "nearhop.adjacency"),
        (lambda: nearhop.propagate((X, X), copy, X), "nearhop.adjacency"),
        (lambda: jax.hessian(lambda x: (nearhop.aggregate(ADJ, x) ** 2).sum())(X), "first"),
    ],
)
def test_bad_input_names_the_remedy(call, error):
    with pytest.raises(NearhopError, match=error):
        call()


@pytest.mark.parametrize("reduce", ["sum", "max"])
def test_messages_that_read_little_or_nothing(backend, reduce):
    def message(s, d, e):
        return 1.0, d, s[:0], jnp.float32(X[0, 0]) * X[0]

    got = jax.jit(lambda x: plain.on(backend)(message, x, x, reduce=reduce))(X)
    assert_close(got, jax.jit(lambda x: plain.propagate(message, x, x, reduce=reduce))(X))
    counts = np.bincount(plain.RECEIVERS, minlength=plain.NODES)
    got = plain.on(backend)(lambda s, d, e: 1, reduce=reduce)
    assert_close(got, counts if reduce == "sum" else counts > 0)


def test_weights_in_the_place_of_the_reducer_are_named():
    adj = nearhop.adjacency([0], [1], 2)
    with pytest.raises(nearhop.NearhopError, match="weights="):
        nearhop.aggregate(adj, np.ones(2), np.ones(1))
