"""Returns and advantages of a batch of trajectories, across episode ends."""

from functools import partial

from opbench import Op

from . import recurrences
from .rollouts import (
    GAE_SIZES,
    LAMBDA,
    LARGE,
    expected_gae,
    expected_td0,
    expected_td1,
    expected_td_lambda,
    rollout,
)

estimator = partial(Op, inputs=rollout, sizes=(), full_sizes=(LARGE,), dtypes="float32")
td0_return = estimator("td0_return", reference=expected_td0)
td1_return = estimator("td1_return", reference=expected_td1)
td_lambda_return = estimator("td_lambda_return", reference=expected_td_lambda)
gae = estimator("gae", reference=expected_gae, full_sizes=GAE_SIZES)

# 0 where a flag is set, and 1 elsewhere.
UNLESS = {
    "numpy": lambda np, flags: (~flags).astype(np.float32),
    "torch": lambda torch, flags: (~flags).float(),
    "tensorflow": lambda tf, flags: tf.cast(~flags, tf.float32),
    "jax": lambda jax, flags: (~flags).astype("float32"),
}


def td0(unless, solve, gamma, reward, value, next_value, done, terminated):
    return reward + gamma * unless(terminated) * next_value


def td_lambda(unless, solve, gamma, reward, value, next_value, done, terminated, lmbda=LAMBDA):
    # The share of the discount that goes to the next return. The rest goes to the next value.
    carried = gamma * lmbda * unless(done)
    return solve(reward + (gamma * unless(terminated) - carried) * next_value, carried, next_value[:, -1])


def advantage_and_target(unless, solve, gamma, reward, value, next_value, done, terminated):
    error = reward + gamma * unless(terminated) * next_value - value
    advantage = solve(error, gamma * LAMBDA * unless(done), 0 * error[:, -1])
    return advantage, advantage + value


def written_out(formula, framework, solver=None):
    def factory(module):
        unless, solve = partial(UNLESS[framework], module), solver and solver(module)
        return lambda *inputs: formula(unless, solve, *inputs)

    return factory


def with_scripted_loop(formula):
    def factory(torch, *, compile):
        return partial(formula, partial(UNLESS["torch"], torch), compile(recurrences.torch_loop(torch)))

    return factory


# No compiler gets to unroll a loop over time: torch.compile would, so it takes only the scan.
# XLA takes seconds over each scan and keeps nothing on disk, so only JAX pays for that.
FORMS = [
    ("numpy", "plain", recurrences.numpy_loop, None),
    ("numpy", "scan", recurrences.numpy_scan, None),
    ("numpy", "tuned", recurrences.numpy_time_major, None),
    ("torch", "plain", recurrences.torch_loop, "eager"),
    ("torch", "scan", recurrences.torch_scan, None),
    ("torch", "tuned", recurrences.torch_time_major, "eager"),
    ("tensorflow", "plain", recurrences.tensorflow_python_loop, "eager"),
    ("tensorflow", "plain", recurrences.tensorflow_loop, ("graph", "xla")),
    ("tensorflow", "scan", recurrences.tensorflow_scan, ("eager", "graph")),
    ("jax", "plain", recurrences.jax_loop, None),
    ("jax", "scan", recurrences.jax_scan, "jit"),  # Eagerly, each pass's shapes would compile on their own.
]
FORMULAS = {td1_return: partial(td_lambda, lmbda=1.0), td_lambda_return: td_lambda, gae: advantage_and_target}

for framework in UNLESS:
    td0_return.implement(framework)(written_out(td0, framework))
for op, formula in FORMULAS.items():
    for framework, variant, solver, modes in FORMS:
        op.implement(framework, variant=variant, modes=modes)(written_out(formula, framework, solver))
    op.implement("torch", modes="script")(with_scripted_loop(formula))


def through_torchrl(op, variant, name, arguments):
    """`arguments` picks, from the op's inputs, those of the function `name`."""

    @op.implement("torch", variant=variant, modes="eager", requires="torchrl")
    def _(torch):
        from torchrl.objectives.value import functional

        estimate = getattr(functional, name)
        return lambda *inputs: estimate(*arguments(*inputs))


def td0_arguments(gamma, reward, value, next_value, done, terminated):
    return gamma, next_value, reward, terminated


def td1_arguments(gamma, reward, value, next_value, done, terminated):
    return gamma, next_value, reward, done, terminated


def td_lambda_arguments(gamma, reward, value, next_value, done, terminated):
    return gamma, LAMBDA, next_value, reward, done, terminated


def gae_arguments(gamma, reward, value, next_value, done, terminated):
    return gamma, LAMBDA, value, next_value, reward, done, terminated


through_torchrl(td0_return, "torchrl", "td0_return_estimate", td0_arguments)
for variant, prefix in [("torchrl_loop", ""), ("torchrl_vectorised", "vec_")]:
    through_torchrl(td1_return, variant, f"{prefix}td1_return_estimate", td1_arguments)
    through_torchrl(td_lambda_return, variant, f"{prefix}td_lambda_return_estimate", td_lambda_arguments)
    through_torchrl(gae, variant, f"{prefix}generalized_advantage_estimate", gae_arguments)


test_td0_return = td0_return.test()
test_td1_return = td1_return.test()
test_td_lambda_return = td_lambda_return.test()
test_gae = gae.test()
