"""Autograd: NumPy's arrays and BLAS, behind wrappers that can trace a call."""

from collections.abc import Sequence
from typing import Any

import autograd
import numpy as np

from opbench.frameworks import numpy
from opbench.frameworks.base import Function


class Adapter(numpy.Adapter):
    module = autograd

    def gradients(self, function: Function, inputs: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        backward, output = autograd.make_vjp(lambda arguments: function(*arguments))(tuple(inputs))
        # Autograd's rules mix in float64 constants, which widen some gradients.
        pairs = zip(backward(np.ones_like(output)), inputs, strict=True)
        return output, [np.asarray(gradient, tensor.dtype) for gradient, tensor in pairs]
