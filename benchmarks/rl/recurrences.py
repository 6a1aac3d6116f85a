"""Ways to solve x[t] = a[t] + b[t] x[t + 1], which is what TD(1), TD(λ) and GAE come down to.

Each takes a framework and gives `solve(a, b, last)`. Time is axis 1, and `last` is x one step past the end.
"""


def numpy_loop(np):
    def solve(a, b, last):
        x = np.empty_like(a)
        for t in reversed(range(a.shape[1])):
            last = x[:, t] = a[:, t] + b[:, t] * last
        return x

    return solve


def numpy_time_major(np):
    """Each step works in place on one contiguous row, and iterating is cheaper than indexing."""

    def solve(a, b, last):
        x, b = a.swapaxes(0, 1).copy(), b.swapaxes(0, 1).copy()
        for row, carried in zip(x[::-1], b[::-1], strict=True):
            carried *= last
            row += carried
            last = row
        return x.swapaxes(0, 1)

    return solve


def torch_loop(torch):
    def solve(a, b, last):
        x = torch.empty_like(a)
        for t in range(a.shape[1] - 1, -1, -1):  # TorchScript has no `reversed`.
            last = a[:, t] + b[:, t] * last
            x[:, t] = last
        return x

    return solve


def torch_time_major(torch):
    """One operator a step, on contiguous rows that are all cut in one call."""

    def solve(a, b, last):
        x, b = (each.transpose(0, 1).clone(memory_format=torch.contiguous_format) for each in (a, b))
        for row, discount in zip(x.unbind()[::-1], b.unbind()[::-1], strict=True):
            last = row.addcmul_(discount, last)
        return x.transpose(0, 1)

    return solve


def tensorflow_python_loop(tf):
    def solve(a, b, last):
        steps = []
        for term, discount in zip(tf.unstack(a, axis=1)[::-1], tf.unstack(b, axis=1)[::-1], strict=True):
            last = term + discount * last
            steps.append(last)
        return tf.stack(steps[::-1], 1)

    return solve


def tensorflow_loop(tf):
    def step(following, terms):
        a, b = terms
        return a + b * following

    def swap(x):
        return tf.transpose(x, (1, 0, 2))

    return lambda a, b, last: swap(tf.scan(step, (swap(a), swap(b)), last, reverse=True))


def jax_loop(jax):
    def step(following, terms):  # Defined once, or eager mode would compile it again in every call.
        a, b = terms
        x = a + b * following
        return x, x

    def solve(a, b, last):
        _, x = jax.lax.scan(step, last, (a.swapaxes(0, 1), b.swapaxes(0, 1)), reverse=True)
        return x.swapaxes(0, 1)

    return solve


def _doubling(concatenate):
    """A parallel scan in log₂ T passes: after each, x[t] = a[t] + b[t] x[t + reach] for twice the reach."""

    def solve(a, b, last):
        reach = 1
        while reach < a.shape[1]:
            near = b[:, :-reach]
            a = concatenate([a[:, :-reach] + near * a[:, reach:], a[:, -reach:]], 1)
            b = concatenate([near * b[:, reach:], b[:, -reach:]], 1)
            reach *= 2
        return a + b * last[:, None]

    return solve


def numpy_scan(np):
    return _doubling(np.concatenate)


def torch_scan(torch):
    return _doubling(torch.cat)


def tensorflow_scan(tf):
    return _doubling(tf.concat)


def jax_scan(jax):
    return _doubling(jax.numpy.concatenate)
