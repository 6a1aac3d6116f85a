"""What the agent does at each step of the environment: a NumPy state in, a NumPy action out."""

from functools import partial

import numpy as np

from opbench import Op

from ..gaussian import numpy_noise, unsquash, with_key
from . import flat
from .agents import JAX, JAX_TUNED, TENSORFLOW, TENSORFLOW_TUNED, TORCH, TORCH_TUNED
from .passes import ACTOR_AXES, actor_and_states, check_policy


def narrow_actor_and_states(rng, *, dtype, **dims):
    """The smaller σ, the more closely draws show μ. It has to stay well above the rounding of μ."""
    return actor_and_states([-4, -2, -1] if dtype == "float16" else [-7, -4, -1], rng, **dims)


choose_action = Op(
    "choose_action",
    axes=ACTOR_AXES | {"batch": [1]},
    inputs=narrow_actor_and_states,
    check=partial(check_policy, recover=unsquash),
    sizes=(),
    full_sizes=(1,),
    host_inputs=True,
    host_output=True,
)

# The plain forms call the actor of training, log-density and all. The tuned ones compute only the action.


@choose_action.implement("numpy")
def _(np, weights, *, dtype):
    merged, noise, act = flat.merge_heads(weights, np.concatenate), numpy_noise(dtype), len(weights[-1])
    return lambda state: flat.act_on_host(merged, state, noise((len(state), act)))


@choose_action.implement("torch")
def _(torch, weights, *, compile, device):
    plain = TORCH.load()
    actor = plain.Actor([torch.tensor(each, device=device) for each in weights])
    forward = compile(lambda state: plain.squash(*actor(state))[0])

    def choose(state):
        with torch.no_grad():
            return forward(torch.as_tensor(state, device=device)).cpu().numpy()

    return choose


@choose_action.implement("torch", variant="tuned", modes="eager")
def _(torch, weights, *, device, dtype):
    act = TORCH_TUNED.load().act
    merged = [torch.tensor(each, device=device) for each in flat.merge_heads(weights, np.concatenate)]
    actor = flat.for_columns(merged)

    def choose(state):
        noise = torch.randn(len(weights[-1]), len(state), device=device, dtype=dtype)
        return act(actor, torch.from_numpy(state.T).to(device), noise).cpu().numpy().T

    return choose


@TENSORFLOW.implements(choose_action)
def _(tf, weights, *, compile):
    plain = TENSORFLOW.load()
    actor = plain.Actor([tf.constant(each) for each in weights])
    forward = compile(lambda state: plain.squash(*actor(state))[0])
    return lambda state: forward(tf.convert_to_tensor(state)).numpy()


@TENSORFLOW_TUNED.implements(choose_action)
def _(tf, weights, *, compile):
    gaussian = TENSORFLOW_TUNED.load().gaussian
    merged = [tf.Variable(each) for each in flat.merge_heads(weights, np.concatenate)]

    @compile
    def forward(state):
        mu, log_std = gaussian(merged, state)
        return tf.tanh(mu + tf.exp(log_std) * tf.random.normal(mu.shape, dtype=mu.dtype))

    return lambda state: forward(tf.convert_to_tensor(state)).numpy()


@JAX.implements(choose_action)
def _(jax, weights, *, compile, device):
    plain, weights = JAX.load(), jax.device_put(weights, device)

    def forward(key, weights, state):
        key, subkey = jax.random.split(key)
        mu, log_std = plain.gaussian(weights, state)
        return key, plain.squash(mu, log_std, jax.random.normal(subkey, mu.shape, mu.dtype))[0]

    draw = with_key(jax, compile(forward))
    return lambda state: np.asarray(draw(weights, state))


@JAX_TUNED.implements(choose_action)
def _(jax, weights, *, compile, device, dtype):
    """Noise from NumPy needs no key to be split and returned. XLA would copy layers out of a flat vector."""
    tuned, draw, act = JAX_TUNED.load(), numpy_noise(dtype), len(weights[-1])
    actor = jax.device_put(flat.for_columns(flat.merge_heads(weights, np.concatenate)), device)
    forward = compile(lambda actor, state, noise: tuned.act(actor, state.T, noise.T).T)
    return lambda state: np.asarray(forward(actor, state, draw((len(state), act))))


test_choose_action = choose_action.test()
