"""One Adam update of the actor's parameters, from given gradients."""

import numpy as np

from opbench import Op

from .adam import BETA_1, BETA_2, EPSILON, Adam, keras_adam
from .common import HALVES, actor_layers, axes

RATE = 1e-4
# In learning rates, for each step. Rounding a parameter to float32 costs up to 0.75e-4 of the rate.
TOLERANCES = {"float64": 1e-9, "float32": 2e-4, "float16": 5e-2, "bfloat16": 1e-1}


def parameters_and_gradients(rng, obs, act, hidden, *, dtype):
    """Gradients reach down to where ε matters. None is zero, or its moments would decay into denormals.

    In half precision, only parameters this small show an update, and only gradients this large have a square.
    """
    largest, powers = (RATE, (0, 1)) if dtype in HALVES else (0.125, (-7, -1))
    shapes = [shape for layer in actor_layers(obs, act, hidden) for shape in (layer, layer[1:])]
    parameters = [rng.uniform(-largest, largest, shape) for shape in shapes]
    return parameters, [rng.choice([-1, 1], shape) * 10 ** rng.uniform(*powers, shape) for shape in shapes]


def flatten(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def check_updates(trial):
    """Follows ten steps in float64. The gradients change, since constant ones cancel β₁ and β₂ out."""
    shapes = [parameter.shape for parameter in trial.inputs[0]]
    expected = flatten(trial.inputs[0])
    optimizer = Adam(RATE, like_keras=trial.case.framework == "tensorflow")
    tolerance = TOLERANCES[trial.case.dtype]
    for step in range(1, 11):
        expected = optimizer.step(expected, flatten(trial.inputs[1]))
        updated = trial.call()
        assert [parameter.shape for parameter in updated] == shapes, "the parameters have the wrong shapes"
        error = abs(flatten(updated) - expected).max() / RATE
        assert error < tolerance * step, (
            f"after step {step}, a parameter is off by {error:.2g} learning rates"
        )
        trial.redraw()


adam_step = Op(
    "adam_step",
    axes=axes("obs", "act", "hidden"),
    inputs=parameters_and_gradients,
    check=check_updates,
    sizes=("actor",),
)


@adam_step.implement("numpy")
def _(np, parameters):
    means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    count = 0

    def step(gradients):
        nonlocal count
        count += 1
        bias_1, bias_2 = 1 - BETA_1**count, 1 - BETA_2**count
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += (1 - BETA_1) * (gradient - mean)
            square += (1 - BETA_2) * (gradient * gradient - square)
            parameter -= RATE / bias_1 * mean / (np.sqrt(square / bias_2) + EPSILON)
        return parameters

    return step


def torch_adam(**options):
    def factory(torch, parameters, *, compile):
        optimizer = torch.optim.Adam(parameters, lr=RATE, **options)
        update = compile(optimizer.step, fullgraph=False)  # It breaks the graph by design.

        def step(gradients):
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.grad = gradient
            update()
            return parameters

        return step

    return factory


# By default torch loops over the parameters on a CPU, and uses foreach on a GPU.
adam_step.implement("torch", modes=("eager", "compile"))(torch_adam())
adam_step.implement("torch", variant="loop", modes="eager", devices="gpu")(torch_adam(foreach=False))
adam_step.implement("torch", variant="foreach", modes="eager")(torch_adam(foreach=True))
adam_step.implement("torch", variant="fused", modes="eager")(torch_adam(fused=True))


@adam_step.implement("tensorflow")
def _(tf, parameters):
    variables = [tf.Variable(parameter) for parameter in parameters]
    optimizer = keras_adam(tf, RATE, variables)

    def step(gradients):
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return variables

    return step


@adam_step.implement("jax", requires="optax")
def _(jax, parameters, *, compile, dtype):
    import optax

    optimizer = optax.adam(
        RATE, eps=1e-4 if dtype == "float16" else EPSILON
    )  # It refuses one that underflows.
    state = optimizer.init(parameters)

    @compile
    def update(parameters, state, gradients):
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(parameters, updates), state

    def step(gradients):
        nonlocal parameters, state
        parameters, state = update(parameters, state, gradients)
        return parameters

    return step


test_adam_step = adam_step.test()
