"""Adam steps on a tiny MLP from fresh weights: in three frameworks, and in torch from R."""

import time
from itertools import pairwise

import numpy as np

from opbench import Op

from .mlp import WIDTH, check_training, rate_for, training_problem
from .r_session import RSession

mlp_train = Op(
    "mlp_train",
    inputs=training_problem,
    check=check_training,
    sizes=(),
    full_sizes=(WIDTH, 128, 512, "10x20000", "512x2000"),
    dtypes="float32",
)


def torch_training(**options):
    def factory(torch, parameters, steps, *, compile, device, before_each, meter):
        from . import torch_mlp

        model = torch_mlp.network(torch_mlp.widths_of(parameters), device)
        forward, trained, optimizer = compile(model), torch_mlp.parameters_of(model), None

        def start_afresh():
            nonlocal optimizer
            torch_mlp.load(model, parameters)
            optimizer = torch.optim.Adam(
                model.parameters(), **{"lr": rate_for(len(parameters[1])), **options}
            )

        before_each(start_afresh)
        meter.count(steps, "step")
        # On a CPU there is nothing to wait for, and finding that out would be timed.
        lap = meter.lap if device.type == "cuda" else lambda phase, _: meter.lap(phase)
        return lambda x, y: (torch_mlp.train(forward, optimizer, x, y, steps, lap), trained)

    return factory


mlp_train.implement("torch", modes=("eager", "script", "compile"))(torch_training())
mlp_train.implement("torch", variant="fused", modes="eager")(torch_training(fused=True))


def training_from_r(variant):
    def factory(torch, parameters, steps, *, cleanup, before_each, meter):
        from .torch_mlp import widths_of

        first = [parameter.numpy() for parameter in parameters]
        bounds = list(pairwise(np.cumsum([1, *(each.size for each in first)])))
        session = RSession(variant, widths_of(parameters), steps, torch.get_num_threads(), cleanup)
        data = None

        def start_afresh():
            if data:
                session.reset(first, *(tensor.numpy() for tensor in data))

        def train(x, y):
            nonlocal data
            # Only the first call hands over the data itself. New values arrive in the same tensors.
            if data is None or data[0] is not x:
                data = x, y
                start_afresh()
            start = time.perf_counter()
            flat, phases = session.train()
            trained = [flat[a:b].reshape(each.shape) for (a, b), each in zip(bounds, first, strict=True)]
            result = torch.from_numpy(flat)[0], [torch.from_numpy(each) for each in trained]
            phases["handover"] = max(time.perf_counter() - start - sum(phases.values()), 0)
            for phase, seconds in phases.items():
                meter.add(phase, seconds)
            return result

        before_each(start_afresh)
        meter.count(steps, "step")
        return train

    return factory


for _variant in ("reticulate", "python_from_r", "r_torch"):
    mlp_train.implement("torch", variant=_variant, modes="eager", devices="cpu")(training_from_r(_variant))


@mlp_train.implement("tensorflow")
def _(tf, parameters, steps, *, compile, before_each, meter):
    from .keras_mlp import network

    model, optimizer = network(parameters), tf.keras.optimizers.Adam(rate_for(len(parameters[1])))
    variables = model.trainable_variables
    optimizer.build(variables)
    # New variables would need a new trace, so the old ones get their first values back.
    state = [(variable, variable.numpy()) for variable in [*variables, *optimizer.variables]]

    def start_afresh():
        for variable, value in state:
            variable.assign(value)

    def lap(phase, result):
        if tf.executing_eagerly():  # A graph has no phases.
            meter.lap(phase, result)

    @compile
    def step(x, y):
        with tf.GradientTape() as tape:
            prediction = model(x)
            lap("forward", prediction)
            loss = tf.reduce_mean(tf.square(prediction - y))
            lap("loss", loss)
        gradients = tape.gradient(loss, variables)
        lap("backward", loss)
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        lap("step", loss)
        return loss

    def train(x, y):
        for _ in range(steps):
            loss = step(x, y)
        return loss, variables

    before_each(start_afresh)
    meter.count(steps, "step")
    return train


def optax_adam(parameters):
    """The first state, and the function from the parameters, a state and gradients to the next two."""
    import optax

    optimizer = optax.adam(rate_for(len(parameters[1])))

    def update(parameters, state, gradients):
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(parameters, updates), state

    return optimizer.init(parameters), update


@mlp_train.implement("jax", modes="eager", requires="optax")
def _(jax, first, steps, *, meter):
    from .jax_mlp import mse

    first_state, update = optax_adam(first)

    def train(x, y):
        parameters, state = first, first_state
        for _ in range(steps):
            loss, backward = jax.vjp(lambda parameters: mse(parameters, x, y), parameters)
            meter.lap("forward", loss)
            (gradients,) = backward(jax.numpy.ones_like(loss))
            meter.lap("backward", gradients)
            parameters, state = update(parameters, state, gradients)
            meter.lap("step", parameters)
        return loss, parameters

    meter.count(steps, "step")
    return train


def jax_step(jax, first):
    from .jax_mlp import mse

    first_state, update = optax_adam(first)

    def step(carry, x, y):
        loss, gradients = jax.value_and_grad(mse)(carry[0], x, y)
        return update(*carry, gradients), loss

    return (first, first_state), step


@mlp_train.implement("jax", modes="jit", requires="optax")
def _(jax, first, steps, *, compile, meter):
    start, step = jax_step(jax, first)
    step = compile(step)

    def train(x, y):
        carry = start
        for _ in range(steps):
            carry, loss = step(carry, x, y)
        return loss, carry[0]

    meter.count(steps, "step")
    return train


@mlp_train.implement("jax", variant="scan", modes="jit", requires="optax")
def _(jax, first, steps, *, compile, meter):
    start, step = jax_step(jax, first)

    @compile
    def train(start, x, y):
        (parameters, _), losses = jax.lax.scan(lambda carry, _: step(carry, x, y), start, length=steps)
        return losses[-1], parameters

    meter.count(steps, "step")
    return lambda x, y: train(start, x, y)


test_mlp_train = mlp_train.test()
