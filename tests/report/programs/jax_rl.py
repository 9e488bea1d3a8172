"""A PPO-like training loop with no annotations: a rollout, advantages, and minibatch updates.

usage: jax_rl.py DIR

It traces five iterations into DIR. Then it times its two large phases by themselves, and prints
each one's share of an iteration as JSON.
"""

import json
import statistics
import sys
import time

import jax
import jax.numpy as jnp
from jax import lax

ENVS, STEPS, OBS, HIDDEN, ACTIONS, MINIBATCHES = 128, 64, 32, 256, 8, 8


def mlp(layers, x):
    for w, b in layers[:-1]:
        x = jnp.tanh(x @ w + b)
    return x @ layers[-1][0] + layers[-1][1]


def policy(params, obs):
    return mlp(params["policy"], obs)


def value(params, obs):
    return mlp(params["value"], obs)[..., 0]


def physics(state, action):
    def substep(_, s):
        d = s[:, None] - s[None, :]
        return s + 0.01 * jnp.sum(jnp.sin(d) / (1 + d * d), 1) + 0.001 * action

    return lax.fori_loop(0, 2, substep, state)


def env_step(state, action):
    state = physics(state, action)
    return state, -jnp.mean(state * state)


def log_probability(logits, action):
    return jnp.take_along_axis(jax.nn.log_softmax(logits), action[:, None], 1)[:, 0]


def rollout(params, state, key):
    def body(state, key):
        logits = policy(params, state)
        action = jax.random.categorical(key, logits)
        chosen = log_probability(logits, action)
        after, reward = jax.vmap(env_step)(state, action)
        return after, (state, action, chosen, reward, value(params, state))

    return lax.scan(body, state, jax.random.split(key, STEPS))


@jax.jit
def gae(rewards, values):
    def body(carry, step):
        advantage = step[0] + 0.99 * carry[1] - step[1] + 0.94 * carry[0]
        return (advantage, step[1]), advantage

    zeros = jnp.zeros(ENVS)
    return lax.scan(body, (zeros, zeros), (rewards, values), reverse=True)[1]


def shuffle(key, batch):
    order = jax.random.permutation(key, ENVS * STEPS)

    def split(x):
        rest = x.shape[2:]
        return x.reshape(-1, *rest)[order].reshape(MINIBATCHES, -1, *rest)

    return jax.tree.map(split, batch)


def ppo_loss(params, minibatch):
    obs, action, before, advantage, target = minibatch
    ratio = jnp.exp(log_probability(policy(params, obs), action) - before)
    gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 0.8, 1.2) * advantage)
    return jnp.mean((value(params, obs) - target) ** 2) - jnp.mean(gain)


def adam(params, m, v, grads):
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    params = jax.tree.map(lambda p, m, v: p - 3e-4 * m / (v**0.5 + 1e-8), params, m, v)
    return params, m, v


def update(learner, minibatches):
    def body(learner, minibatch):
        loss, grads = jax.value_and_grad(ppo_loss)(learner[0], minibatch)
        return adam(*learner, grads), loss

    return lax.scan(body, learner, minibatches)


@jax.jit
def training_iteration(learner, state, key):
    first, second = jax.random.split(key)
    state, (obs, action, chosen, rewards, values) = rollout(learner[0], state, first)
    advantage = gae(rewards, values)
    batch = (obs, action, chosen, advantage, advantage + values)
    learner, losses = update(learner, shuffle(second, batch))
    return learner, state, losses.mean()


def init(key, outputs):
    sizes = [(OBS, HIDDEN), (HIDDEN, HIDDEN), (HIDDEN, outputs)]
    return [(jax.random.normal(key, s) / s[0] ** 0.5, jnp.zeros(s[1])) for s in sizes]


def own_shares(learner, state, key):
    """The phases take turns, so that a busy machine slows them alike."""
    minibatches = shuffle(key, jax.jit(rollout)(learner[0], state, key)[1])
    phases = {
        "rollout": (jax.jit(rollout), learner[0], state, key),
        "update": (jax.jit(update), learner, minibatches),
    }
    times = {name: [] for name in phases}
    for _ in range(8):
        for name, (function, *arguments) in phases.items():
            start = time.perf_counter()
            jax.block_until_ready(function(*arguments))
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(each[1:]) for name, each in times.items()}
    return {name: median / sum(medians.values()) for name, median in medians.items()}


key = jax.random.key(0)
params = {"policy": init(key, ACTIONS), "value": init(key, 1)}
zeros = jax.tree.map(jnp.zeros_like, params)
learner, state = (params, zeros, zeros), jax.random.normal(key, (ENVS, OBS))
jax.block_until_ready(training_iteration(learner, state, key))

with jax.profiler.trace(sys.argv[1]):
    for _ in range(5):
        jax.block_until_ready(training_iteration(learner, state, key))

print(json.dumps(own_shares(learner, state, key)))
