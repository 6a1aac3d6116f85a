"""Forward passes through the actor and the critic. Each has a twin that writes back to the host."""

from functools import partial

from opbench import Op

from ..common import WITH_SCRIPT
from ..gaussian import TFP, with_key
from . import flat
from .agents import JAX, TENSORFLOW, TENSORFLOW_TUNED, TORCH, TORCH_TUNED
from .passes import (
    ACTOR_AXES,
    CRITIC_AXES,
    actor_and_states,
    check_policy,
    critic_and_pairs,
    critic_output,
    layer_outputs,
    networks_and_pairs,
)
from .problem import ACTOR, AXES, BATCH, CRITIC

TO_HOST = {
    "torch": lambda tensor: tensor.detach().cpu().numpy(),
    "tensorflow": lambda tensor: tensor.numpy(),
    "jax": lambda array: array.__array__(),
}


class Twins:
    """An op and its `_to_host` twin, which one factory serves."""

    def __init__(self, name, **options):
        options |= {"sizes": (), "full_sizes": (BATCH,)}
        self.on_device, self.to_host = Op(name, **options), Op(f"{name}_to_host", host_output=True, **options)

    def implement(self, framework, **options):
        fetch = TO_HOST[framework]

        def register(factory):
            def writing_back(module, weights, *, compile):
                forward = factory(module, weights, compile=compile)

                def call(*inputs):
                    output = forward(*inputs)
                    return [fetch(each) for each in output] if isinstance(output, tuple) else fetch(output)

                return call

            self.on_device.implement(framework, **options)(factory)
            self.to_host.implement(framework, **options)(writing_back)

        return register


layers = Twins("network_layers", axes=AXES, inputs=networks_and_pairs, reference=layer_outputs)
# This σ keeps |u| small enough for the check to recover it from tanh u.
actor = Twins("actor_forward", axes=ACTOR_AXES, inputs=partial(actor_and_states, -0.9), check=check_policy)
critic = Twins("critic_forward", axes=CRITIC_AXES, inputs=critic_and_pairs, reference=critic_output)


@layers.implement("torch", modes=WITH_SCRIPT)
def _(torch, weights, *, compile):
    return compile(TORCH.load().Networks(weights))


@actor.implement("torch")
def _(torch, weights, *, compile):
    plain = TORCH.load()
    network = plain.Actor(weights)
    return compile(lambda state: plain.squash(*network(state)))


@critic.implement("torch", modes=WITH_SCRIPT)
def _(torch, weights, *, compile):
    return compile(TORCH.load().Critic(weights))


@layers.implement("torch", variant="tuned", modes="eager")
def _(torch, weights, *, compile):
    tuned, networks = TORCH_TUNED.load(), flat.for_columns(flat.merge_heads(weights, torch.cat))

    def forward(state, action):
        mu, log_std = tuned.gaussian(networks, state.T)
        return mu.T, log_std.T, tuned.lyapunov(networks[flat.CRITIC], state.T, action.T)

    return forward


@actor.implement("torch", variant="tuned", modes="eager")
def _(torch, weights, *, compile):
    tuned, network = TORCH_TUNED.load(), flat.for_columns(flat.merge_heads(weights, torch.cat))

    def forward(state):
        mu, log_std = tuned.gaussian(network, state.T)
        noise = torch.randn_like(mu)
        u = torch.addcmul(mu, log_std.exp(), noise)
        log_prob = torch.rsub(tuned.surprise(u, log_std, noise).sum(0), flat.LOG_PROB_CONSTANT * len(u))
        return u.tanh_().T, log_prob

    return forward


@critic.implement("torch", variant="tuned", modes="eager")
def _(torch, weights, *, compile):
    lyapunov, network = TORCH_TUNED.load().lyapunov, flat.for_columns(weights)
    return lambda state, action: lyapunov(network, state.T, action.T)


@layers.implement("tensorflow", requires=TFP)
def _(tf, weights, *, compile):
    plain = TENSORFLOW.load()
    policy, value = plain.Actor(weights[ACTOR]), plain.Critic(weights[CRITIC])
    return compile(lambda state, action: (*policy(state), value(state, action)))


@actor.implement("tensorflow", requires=TFP)
def _(tf, weights, *, compile):
    plain = TENSORFLOW.load()
    network = plain.Actor(weights)
    return compile(lambda state: plain.squash(*network(state)))


@critic.implement("tensorflow", requires=TFP)
def _(tf, weights, *, compile):
    return compile(TENSORFLOW.load().Critic(weights))


@actor.implement("tensorflow", variant="tuned")
def _(tf, weights, *, compile):
    tuned = TENSORFLOW_TUNED.load()
    # Variables, as in training. A graph would take tensors for constants, and prepare them once.
    merged = [tf.Variable(each) for each in flat.merge_heads(weights, tf.concat)]

    def forward(state):
        mu, log_std = tuned.gaussian(merged, state)
        return tuned.squash(mu, log_std, tf.random.normal(mu.shape, dtype=mu.dtype))

    return compile(forward)


@layers.implement("jax", requires=JAX.requires)
def _(jax, weights, *, compile):
    plain = JAX.load()

    def forward(weights, state, action):
        return *plain.gaussian(weights[ACTOR], state), plain.lyapunov(weights[CRITIC], state, action)

    return partial(compile(forward), weights)


@actor.implement("jax", requires=JAX.requires)
def _(jax, weights, *, compile):
    plain = JAX.load()

    def forward(key, weights, state):
        key, subkey = jax.random.split(key)
        mu, log_std = plain.gaussian(weights, state)
        return key, plain.squash(mu, log_std, jax.random.normal(subkey, mu.shape, mu.dtype))

    return partial(with_key(jax, compile(forward)), weights)


@critic.implement("jax", requires=JAX.requires)
def _(jax, weights, *, compile):
    return partial(compile(JAX.load().lyapunov), weights)


test_network_layers = layers.on_device.test()
test_network_layers_to_host = layers.to_host.test()
test_actor_forward = actor.on_device.test()
test_actor_forward_to_host = actor.to_host.test()
test_critic_forward = critic.on_device.test()
test_critic_forward_to_host = critic.to_host.test()
