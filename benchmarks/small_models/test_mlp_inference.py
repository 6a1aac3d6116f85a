"""Class probabilities from a tiny MLP, as a NumPy array. The size is the batch."""

from contextlib import nullcontext

import numpy as np

from opbench import Op

from .mlp import BATCH, FEATURES, WIDTH, activations, draw_parameters

CLASSES = 10


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


mlp_inference = Op(
    "mlp_inference",
    inputs=lambda rng, batch: (draw_parameters(rng, WIDTH, CLASSES), rng.standard_normal((batch, FEATURES))),
    reference=lambda parameters, x: softmax(activations(parameters, x)[-1]),
    host_output=True,
    sizes=(),
    full_sizes=(BATCH, 1, 20000),
    dtypes="float32",
)


def torch_inference(context: str | None, on_host: bool):
    def factory(torch, parameters, *, compile, device):
        from . import torch_mlp

        model = torch_mlp.network(torch_mlp.widths_of(parameters), device)
        torch_mlp.load(model, parameters)
        forward = compile(model if on_host else model.append(torch.nn.Softmax(-1)))
        scope = getattr(torch, context) if context else nullcontext

        def predict(x):
            with scope():
                output = forward(x).detach().cpu().numpy()
            return softmax(output) if on_host else output

        return predict

    return factory


for _variant, _context, _on_host, _modes in [
    ("plain", None, False, "eager"),
    ("no_grad", "no_grad", False, ("eager", "script", "compile", "cudagraph")),
    ("inference_mode", "inference_mode", False, "eager"),
    ("host_softmax", None, True, "eager"),
    ("no_grad_host_softmax", "no_grad", True, "eager"),
    ("inference_mode_host_softmax", "inference_mode", True, "eager"),
]:
    mlp_inference.implement("torch", variant=_variant, modes=_modes)(torch_inference(_context, _on_host))


@mlp_inference.implement("tensorflow")
def _(tf, parameters, *, compile):
    from .keras_mlp import network

    model = network(parameters)
    probabilities = compile(lambda x: tf.nn.softmax(model(x)))
    return lambda x: probabilities(x).numpy()


@mlp_inference.implement("tensorflow", variant="host_softmax")
def _(tf, parameters, *, compile):
    from .keras_mlp import network

    logits = compile(network(parameters))
    return lambda x: softmax(logits(x).numpy())


@mlp_inference.implement("jax")
def _(jax, *, compile):
    from .jax_mlp import forward

    probabilities = compile(lambda parameters, x: jax.nn.softmax(forward(parameters, x)))
    return lambda parameters, x: np.asarray(probabilities(parameters, x))


@mlp_inference.implement("jax", variant="host_softmax")
def _(jax, *, compile):
    from .jax_mlp import forward

    logits = compile(forward)
    return lambda parameters, x: softmax(np.asarray(logits(parameters, x)))


test_mlp_inference = mlp_inference.test()
