"""The networks that the losses train, in NumPy and in TorchRL, from one set of weights."""

from itertools import pairwise

import numpy as np

OBSERVATION, ACTION, HIDDEN, WIDTH = 8, 4, 64, 128
WIDTHS = {
    "trunk": (OBSERVATION, WIDTH, WIDTH, WIDTH, HIDDEN),
    "action": (HIDDEN, WIDTH, WIDTH, ACTION),
    "gaussian": (HIDDEN, WIDTH, WIDTH, 2 * ACTION),
    "value": (HIDDEN, WIDTH, WIDTH, 1),
    "q": (HIDDEN + ACTION, WIDTH, WIDTH, 1),
}
Arrays = dict[str, np.ndarray]


def initial_weights() -> Arrays:
    """Always the same, so that a redrawn batch still comes from the policy under training."""
    rng = np.random.default_rng(1)
    weights = {}
    for net, widths in WIDTHS.items():
        for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
            weights[f"{net}.{layer}.weight"] = rng.normal(0, fan_in**-0.5, (fan_out, fan_in))
            weights[f"{net}.{layer}.bias"] = rng.normal(0, 0.1, fan_out)
    return weights


def apply(weights: Arrays, net: str, x: np.ndarray) -> np.ndarray:
    for layer in range(len(WIDTHS[net]) - 1):
        x = (np.tanh(x) if layer else x) @ weights[f"{net}.{layer}.weight"].T + weights[f"{net}.{layer}.bias"]
    return x


def head(weights: Arrays, net: str, observation: np.ndarray, *more: np.ndarray) -> np.ndarray:
    return apply(weights, net, np.concatenate([apply(weights, "trunk", observation), *more], -1))


class Agent:
    """Builds TorchRL modules that share one trunk."""

    def __init__(self, weights: dict, device) -> None:
        from torchrl.data import Bounded

        self.action_spec = Bounded(-1, 1, (ACTION,), device=device)
        self.names: dict[int, str] = {}
        """The name among the weights of each parameter, by its id."""
        self._weights, self._device = weights, device
        self._trunk = self._module("trunk", ["observation"], "hidden")

    def greedy_actor(self):
        from torchrl.modules import QValueModule

        return self._on_trunk(self._module("action", ["hidden"], "action_value"), QValueModule("one-hot"))

    def deterministic_actor(self):
        from torchrl.modules import TanhModule

        return self._on_trunk(self._module("action", ["hidden"], "action"), TanhModule(["action"]))

    def gaussian_actor(self, *, squashed: bool):
        from tensordict import nn
        from torchrl.modules import IndependentNormal, TanhNormal

        return nn.ProbabilisticTensorDictSequential(
            self._trunk,
            self._module("gaussian", ["hidden"], "gaussian"),
            nn.TensorDictModule(nn.NormalParamExtractor("exp"), ["gaussian"], ["loc", "scale"]),
            nn.ProbabilisticTensorDictModule(
                ["loc", "scale"],
                ["action"],
                distribution_class=TanhNormal if squashed else IndependentNormal,
                return_log_prob=True,
            ),
        )

    def value(self):
        return self._on_trunk(self._module("value", ["hidden"], "state_value"))

    def q_value(self):
        return self._on_trunk(self._module("q", ["hidden", "action"], "state_action_value"))

    def _on_trunk(self, *modules):
        from tensordict.nn import TensorDictSequential

        return TensorDictSequential(self._trunk, *modules)

    def _module(self, net: str, in_keys: list[str], out_key: str):
        from tensordict.nn import TensorDictModule
        from torchrl.modules import MLP

        first, *hidden, last = WIDTHS[net]
        mlp = MLP(first, last, num_cells=hidden, device=self._device)  # Its activation is tanh.
        names = [name for name in self._weights if name.startswith(f"{net}.")]
        for name, parameter in zip(names, mlp.parameters(), strict=True):
            parameter.data.copy_(self._weights[name])
            self.names[id(parameter)] = name
        return TensorDictModule(mlp, in_keys, [out_key])
