"""A bias-free tanh MLP with two hidden layers of 32: alone, and in four Bullet tasks."""

from functools import partial
from itertools import pairwise

import numpy as np

from ..common import WITH_SCRIPT
from .environments import BULLET_TASKS, Bullet
from .policy import Policy

HIDDEN = (32, 32)


def draw_weights(rng, task):
    observation, action = BULLET_TASKS[task]
    return [rng.normal(0, shape[0] ** -0.5, shape) for shape in pairwise([observation, *HIDDEN, action])]


def reference(weights, observations):
    first, second, head = weights
    return np.tanh(np.tanh(np.tanh(observations @ first) @ second) @ head)


mlp = Policy(
    "mlp",
    tasks=list(BULLET_TASKS),
    environment=Bullet,
    weights=draw_weights,
    observation=lambda rng, task: rng.standard_normal((1, BULLET_TASKS[task][0])),
    reference=reference,
)


def network_in(library):
    def forward(weights, x):
        for w in weights:
            x = library.tanh(library.matmul(x, w))
        return x

    return forward


@mlp.implement("numpy")
@mlp.implement("torch")
@mlp.implement("tensorflow")
def _(module, weights, compile):
    return compile(partial(network_in(module), weights))


@mlp.implement("jax")
@mlp.implement("autograd")
def _(module, weights, compile):
    # The weights stay arguments, as in a learning agent: jit would bake in those of a closure.
    return partial(compile(network_in(module.numpy)), weights)


@mlp.implement("torch", variant="sequential", modes=WITH_SCRIPT)
def _(torch, weights, compile):
    network = torch.nn.Sequential()
    for w in weights:
        layer = torch.nn.Linear(*w.shape, bias=False, device=w.device)
        layer.load_state_dict({"weight": w.T})
        network.extend([layer, torch.nn.Tanh()])
    return compile(network.requires_grad_(False))


test_mlp_policy = mlp.alone.test()
test_mlp_rollout = mlp.rollout.test()
