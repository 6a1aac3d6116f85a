"""The slow habits that show as calls into a library, and their remedies."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import PurePath
from types import FrameType
from typing import Any, NamedTuple

from opbench import frameworks
from opbench.frameworks.trees import leaves
from opbench.profiling import switches
from opbench.results.profiles import HintKind

# Shorter lists are shapes and axes.
_FEWEST_COPIED = 16


class Habit(NamedTuple):
    kind: HintKind
    remedy: str
    """A sentence, and then lines of code."""
    switch: switches.Switch | None = None


VALIDATION = Habit(
    "validation",
    "torch.distributions checks every argument and sample. Turn that off, and drop any validate_args=True:\n"
    "torch.distributions.Distribution.set_default_validate_args(False)",
    switches.no_validation,
)
TFP_VALIDATION = Habit(
    "validation",
    "This distribution checks every argument and sample. Turn that off:\n"
    "tfp.distributions.Normal(loc, scale, validate_args=False)",
)
UNFUSED = Habit(
    "optimizer",
    "The optimiser runs several operators for each parameter. Create it with fused=True:\n"
    "torch.optim.Adam(model.parameters(), lr=lr, fused=True)",
    switches.faster_optimizers,
)
ONE_BY_ONE = Habit(
    "optimizer",
    "The optimiser loops over its parameters in Python. Create it with foreach=True:\n"
    "torch.optim.RMSprop(model.parameters(), lr=lr, foreach=True)",
    switches.faster_optimizers,
)
EAGER_KERAS = Habit(
    "optimizer",
    "The optimiser runs eagerly, op by op. Compile the step that calls it:\nstep = tf.function(step)",
)
EAGER_OPTAX = Habit(
    "optimizer", "The optimiser runs eagerly, op by op. Compile the step that calls it:\nstep = jax.jit(step)"
)
LOOPS = {
    "torch": Habit(
        "parameter-loop",
        "Each parameter takes its own operators. Make the lists once, and use one _foreach operator for all, "
        "as in this Polyak update:\n"
        "with torch.no_grad():\n    torch._foreach_lerp_(target_params, params, tau)",
    ),
    "jax": Habit(
        "parameter-loop",
        "Each array is dispatched on its own. Compile the loop:\n"
        "update = jax.jit(lambda old, new: jax.tree.map(lambda a, b: a + tau * (b - a), old, new))",
    ),
    "tensorflow": Habit(
        "parameter-loop",
        "Each variable takes its own eager ops. Move the loop into a function, and compile that:\n"
        "update = tf.function(update)",
    ),
}
SYNC = Habit(
    "sync",
    "Each read of a value into Python is a call of its own, and waits for the device. "
    "Keep arrays, and read them together or only when you log:\n"
    "if step % 100 == 0:\n    print(float(loss))",
)
_KEEP_DATA = "The data is converted on every call. Keep it in preallocated float32 arrays, and index those:\n"
TORCH_COPY = Habit("copy", _KEEP_DATA + "batch = torch.from_numpy(observations[rows])  # shares the memory")
NUMPY_COPY = Habit("copy", _KEEP_DATA + "batch = observations[rows]")
DEVICE_COPY = Habit(
    "copy",
    "The data is converted on every call. Convert it once, outside the call, and never from a list:\n"
    "data = jnp.asarray(array)  # or tf.constant(array)",
)
JAX_RECOMPILE = Habit(
    "recompile",
    "JAX traces or compiles again on warm calls. Apply jit once, outside the call, "
    "and keep shapes and static arguments the same:\nstep = jax.jit(step)",
)
TF_RECOMPILE = Habit(
    "recompile",
    "TensorFlow traces again on warm calls. Apply tf.function once, outside the call, "
    "and pass tensors rather than Python numbers:\nstep(x, tf.constant(rate))",
)
TORCH_RECOMPILE = Habit(
    "recompile",
    "torch compiles again on warm calls. Compile once, outside the call, and pass changing numbers as "
    "tensors:\nstep = torch.compile(step, dynamic=True)",
)


class _Rule(NamedTuple):
    habit: Habit
    path: str
    name: str
    """Both are patterns."""
    holds: Callable[[Mapping[str, Any]], object] = lambda arguments: True
    only_direct: bool = False
    """Libraries' own uses are nothing that the user can change."""


def _validates(arguments: Mapping[str, Any]) -> bool:
    chosen = arguments.get("validate_args")
    return bool(getattr(arguments.get("self"), "_validate_args", False) if chosen is None else chosen)


def _is_host_data(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) >= _FEWEST_COPIED or (bool(value) and _is_host_data(value[0]))
    return isinstance(value, sys.modules["numpy"].ndarray) and value.size >= _FEWEST_COPIED


def _holds_jax_arrays(arguments: Mapping[str, Any]) -> bool:
    jax = sys.modules["jax"]
    return sum(isinstance(leaf, jax.Array) for leaf in leaves(arguments.get("tree"), jax.tree.leaves)) > 1


_READS = "item|tolist|numpy|device_get|__(float|int|bool|array)__"
_RULES = [
    _Rule(VALIDATION, "torch/distributions/distribution.py", "__init__|_validate_sample", _validates),
    _Rule(
        TFP_VALIDATION, "tensorflow_probability/.*", "_(parameter|sample)_control_dependencies", _validates
    ),
    _Rule(UNFUSED, "torch/optim/.*", "_(single|multi)_tensor_(adamw?|sgd|adagrad)"),
    _Rule(ONE_BY_ONE, "torch/optim/.*", "_single_tensor_.*"),
    _Rule(EAGER_KERAS, "(tf_)?keras/src/optimizers/.*", "apply(_gradients)?"),
    _Rule(EAGER_OPTAX, "optax/.*", "update(_fn)?|apply_updates"),
    _Rule(LOOPS["jax"], "jax/_src/tree(_util)?.py", "(tree_)?map", _holds_jax_arrays, only_direct=True),
    _Rule(SYNC, "jax/_src/.*|tensorflow/python/framework/ops.py", f"_?({_READS})", only_direct=True),
    _Rule(DEVICE_COPY, "jax/_src/numpy/.*", "array", lambda given: _is_host_data(given.get("object"))),
    _Rule(DEVICE_COPY, "jax/_src/api.py", "device_put", lambda given: _is_host_data(given.get("x"))),
    _Rule(
        DEVICE_COPY,
        "tensorflow/.*",
        "convert_to_eager_tensor",
        lambda given: _is_host_data(given.get("value")),
    ),
    _Rule(NUMPY_COPY, "numpy/.*", "v?stack", lambda given: _is_long_list(*given.values()), only_direct=True),
    _Rule(JAX_RECOMPILE, "jax/_src/.*", "trace_to_jaxpr_dynamic|lower_jaxpr_to_module|compile_or_get_cached"),
    _Rule(TF_RECOMPILE, "tensorflow/.*/tracing_compilation.py", "_create_concrete_function"),
    _Rule(TORCH_RECOMPILE, "torch/_dynamo/convert_frame.py", "_compile"),
]


def _is_long_list(value: Any = None, *_: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) >= _FEWEST_COPIED


def habit_of_frame(frame: FrameType, is_direct: bool) -> Habit | None:
    """Of a library's function as it starts. `is_direct` when the user's code called it."""
    rule = _rule_for(frame.f_code.co_filename, frame.f_code.co_name)
    return rule.habit if rule and (is_direct or not rule.only_direct) and rule.holds(frame.f_locals) else None


def habit_of_builtin(function: Any, package: str) -> Habit | None:
    """Of a compiled function that the user's code called."""
    name, holder = function.__name__, getattr(function, "__self__", None)
    if package == "torch" and name in ("tensor", "as_tensor", "asarray", "new_tensor"):
        return TORCH_COPY
    if package == "numpy" and name in ("array", "asarray"):
        return NUMPY_COPY
    if package == "torch" and name in ("item", "tolist", "cpu") and (owner := frameworks.owner_of(holder)):
        return SYNC if name != "cpu" or owner.device_of(holder) != "cpu" else None
    return None


@cache
def _rule_for(file: str, name: str) -> _Rule | None:
    path = PurePath(file).as_posix()
    matching = (
        rule for rule in _RULES if re.fullmatch(rule.name, name) and re.search(f"/({rule.path})$", path)
    )
    return next(matching, None)
