"""A short and a long scan in one function, in a loop that dispatches its steps without waiting.

usage: jax_two_scans.py DIR
"""

import sys

import jax
import jax.numpy as jnp
from jax import lax


@jax.jit
def step(x):
    x = lax.scan(lambda c, _: (jnp.tanh(c @ c), None), x, None, length=2)[0]
    return lax.scan(lambda c, _: (jnp.cos(c @ c), None), x, None, length=20)[0]


x = step(jnp.ones((400, 400))).block_until_ready()
with jax.profiler.trace(sys.argv[1]):
    for _ in range(5):
        x = step(x)
    x.block_until_ready()
