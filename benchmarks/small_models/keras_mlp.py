"""The MLP in Keras."""

from collections.abc import Sequence

import tensorflow as tf


def network(parameters: Sequence[tf.Tensor]) -> tf.keras.Sequential:
    *hidden, outputs = [len(bias) for bias in parameters[1::2]]
    layers = [tf.keras.layers.Dense(width, activation="relu") for width in hidden]
    model = tf.keras.Sequential(
        [tf.keras.Input([len(parameters[0])]), *layers, tf.keras.layers.Dense(outputs)]
    )
    model.set_weights([parameter.numpy() for parameter in parameters])
    return model
