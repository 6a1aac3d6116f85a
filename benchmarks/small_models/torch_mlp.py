"""The MLP and its training loop in torch. R loads this file too, so it imports nothing from the suite."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch

Lap = Callable[[str, object], None]


def network(widths: Sequence[int], device: torch.device | None = None) -> torch.nn.Sequential:
    linears = [torch.nn.Linear(*pair, device=device) for pair in pairwise(widths)]
    return torch.nn.Sequential(*[each for linear in linears for each in (linear, torch.nn.ReLU())][:-1])


def widths_of(parameters: Sequence[torch.Tensor]) -> list[int]:
    return [len(parameters[0]), *(len(bias) for bias in parameters[1::2])]


def parameters_of(model: torch.nn.Module) -> list[torch.Tensor]:
    """Views, in the reference's layout."""
    return [parameter.detach().t() for parameter in model.parameters()]


def load(model: torch.nn.Module, parameters: Sequence[torch.Tensor]) -> None:
    for own, given in zip(parameters_of(model), parameters, strict=True):
        own.copy_(given)


def train(
    model: Callable, optimizer: torch.optim.Optimizer, x: torch.Tensor, y: torch.Tensor, steps: int, lap: Lap
) -> torch.Tensor:
    for _ in range(steps):
        optimizer.zero_grad()
        lap("zero_grad", None)
        prediction = model(x)
        lap("forward", prediction)
        loss = torch.nn.functional.mse_loss(prediction, y)
        lap("loss", loss)
        loss.backward()
        lap("backward", loss)
        optimizer.step()
        lap("step", loss)
    return loss.detach()


# The rest serves train.R. Its files hold float32 values, one array after another.


def train_with_phases(*arguments: object) -> dict[str, object]:
    seconds: Counter[str] = Counter()
    last = time.perf_counter()

    def lap(phase: str, _: object) -> None:
        nonlocal last
        now = time.perf_counter()
        seconds[phase] += now - last
        last = now

    return {"loss": train(*arguments, lap), "seconds": dict(seconds)}


def read_problem(path: str, model: torch.nn.Module, batch: int) -> list[torch.Tensor]:
    """Loads the weights into the model, and returns x and y."""
    shapes = [each.shape for each in parameters_of(model)]
    shapes += [(batch, shapes[0][0]), (batch, 1)]
    flat = torch.from_numpy(np.fromfile(path, np.float32)).split([int(np.prod(each)) for each in shapes])
    *parameters, x, y = [part.reshape(shape).clone() for part, shape in zip(flat, shapes, strict=True)]
    load(model, parameters)
    return [x, y]


def write_outcome(path: str, model: torch.nn.Module, loss: torch.Tensor) -> None:
    torch.cat([each.flatten() for each in [loss.detach(), *parameters_of(model)]]).numpy().tofile(path)
