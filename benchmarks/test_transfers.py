"""A batch of observations to and from NumPy. On a CPU, `extra_info["transfer"]` says view or copy."""

from opbench import Op

from .common import axes


def transfer(name, **direction):
    # Fresh arrays, because JAX keeps the host copy of an array that it has fetched once.
    return Op(
        name,
        axes=axes("batch", "obs"),
        inputs=lambda rng, batch, obs: (rng.standard_normal((batch, obs)),),
        reference=lambda x: x,
        tolerance=0,
        fresh_inputs=True,
        **direction,
    )


host_to_device = transfer("host_to_device", host_inputs=True)


@host_to_device.implement("torch", modes="eager")
def _(torch, *, device):
    return lambda x: torch.as_tensor(x, device=device)


@host_to_device.implement("torch", variant="pinned", modes="eager", devices="gpu")
def _(torch, *, device):
    return lambda x: torch.from_numpy(x).pin_memory().to(device, non_blocking=True)


@host_to_device.implement("tensorflow", modes="eager", devices="cpu")
def _(tf):
    return lambda x: tf.convert_to_tensor(x)


@host_to_device.implement("tensorflow", modes="eager", devices="gpu")
def _(tf):
    return lambda x: tf.identity(x)  # Converting alone may leave the tensor in host memory.


@host_to_device.implement("jax", modes="eager")
def _(jax, *, device):
    return lambda x: jax.device_put(x, device)


test_host_to_device = host_to_device.test()


device_to_host = transfer("device_to_host", host_output=True)


@device_to_host.implement("torch", modes="eager")
def _(torch):
    return lambda x: x.cpu().numpy()


@device_to_host.implement("torch", variant="pinned", modes="eager", devices="gpu")
def _(torch):
    return lambda x: torch.empty(x.shape, dtype=x.dtype, pin_memory=True).copy_(x).numpy()


@device_to_host.implement("tensorflow", modes="eager")
def _(tf):
    return lambda x: x.numpy()


@device_to_host.implement("jax", modes="eager")
def _(jax):
    return lambda x: jax.device_get(x)


test_device_to_host = device_to_host.test()
