"""Random numbers from a counter-based hash, and JAX keys that draw from it.

JAX's default keys take several times as long to compile on a CPU.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

_DRAW, _SPLIT, _FOLD = 0, 2, 4  # each has two streams of its own
_GOLDEN = 0x9E3779B9


def mix(bits: jax.Array) -> jax.Array:
    """A bijection on uint32 in which each input bit sways every output bit (MurmurHash3's)."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def hashed_key(seed: Any) -> jax.Array:
    """A key for `jax.random`, from a uint32."""
    return jax.random.key(seed, impl=_IMPLEMENTATION)


def _hash(key: jax.Array, stream: int, counters: jax.Array) -> jax.Array:
    offset = np.uint32((stream + 1) * _GOLDEN % 2**32)
    return mix(mix(counters * np.uint32(_GOLDEN) + key[0]) ^ (key[1] + offset))


def _counters(shape: Any) -> jax.Array:
    return jax.lax.iota(np.uint32, math.prod(shape)).reshape(shape)


def _child(key: jax.Array, stream: int, counters: jax.Array) -> jax.Array:
    return jnp.stack([_hash(key, stream, counters), _hash(key[::-1], stream + 1, counters)], -1)


def _bits(key: jax.Array, width: int, shape: Any) -> jax.Array:
    low = _hash(key, _DRAW, _counters(shape)).astype(f"uint{width}")
    if width < 64:
        return low
    return _hash(key[::-1], _DRAW + 1, _counters(shape)).astype(low.dtype) << 32 | low


_IMPLEMENTATION: Any = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: _child(jnp.arange(2, dtype=np.uint32), _FOLD, seed.astype(np.uint32)),
    split=lambda key, shape: _child(key, _SPLIT, _counters(shape)),
    fold_in=lambda key, data: _child(key, _FOLD, jnp.asarray(data, np.uint32)),
    random_bits=_bits,
    name="nearhop_hash",
    tag="hash",
)
