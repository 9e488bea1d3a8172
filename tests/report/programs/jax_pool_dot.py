"""A weight gradient, which XLA hands to its thread pool, and a small sort.

usage: jax_pool_dot.py DIR
"""

import sys

import jax
import jax.numpy as jnp


@jax.named_scope("weight_grad")
def weight_grad(x, g):
    return jax.lax.dot_general(x, g, (((0,), (0,)), ((), ())))


@jax.named_scope("small_sort")
def small_sort(v):
    return jnp.sort(v)


@jax.jit
def both(x, g):
    grad = weight_grad(x, g)
    return grad, small_sort(grad[:8])


x = jnp.ones((2048, 768))
jax.block_until_ready(both(x, x))
with jax.profiler.trace(sys.argv[1]):
    for _ in range(5):
        jax.block_until_ready(both(x, x))
