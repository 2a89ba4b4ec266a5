"""Small models that between them have every layer, option and loss that the trainer takes.

Each function is given the `keras` module, of version 2 or 3, and returns a model and its loss.
"""

from typing import Any

ACTIVATIONS = [
    *("relu", "softmax", "sigmoid", "tanh", "relu6", "leaky_relu", "elu", "selu", "gelu", "swish"),
    *("softplus", "softsign", "hard_sigmoid", "hard_silu", "exponential", "linear"),
]
FIRST = {"data_format": "channels_first"}


def is_keras_3(keras: Any) -> bool:
    return hasattr(keras, "ops")


def sequential(keras: Any) -> tuple[Any, str]:
    layers = keras.layers
    stack = [
        keras.Input((9, 8, 3)),
        layers.Rescaling(2.0, -0.5),
        layers.Conv2D(5, 3, padding="same", use_bias=False),
        layers.BatchNormalization(momentum=0.8),
        layers.Activation("relu"),
        layers.ZeroPadding2D(((1, 0), (2, 1))),
        layers.Conv2D(6, (3, 2), strides=(2, 1), padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Dropout(0.25),
        layers.Flatten(),
        layers.Dense(7, activation="tanh"),
        layers.Dropout(0.5),
        layers.Dense(4),
        layers.Softmax(),
    ]
    return keras.Sequential(stack), "sparse_categorical_crossentropy"


def branches(keras: Any) -> tuple[Any, str]:
    layers = keras.layers
    image = keras.Input((8, 7, 2))
    stem = layers.Conv2D(4, 3, strides=2, padding="same")(image)
    shared = layers.ReLU()  # which must not be folded into the stem, as others read that
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False)(shared(stem))
    x = layers.BatchNormalization(scale=False, epsilon=0.01)(x)
    x = shared(layers.Add()([x, stem, x]))
    x = x + stem if is_keras_3(keras) else x
    pools = [
        layers.MaxPooling2D(3, 2, "same")(stem),
        layers.AveragePooling2D(3, 2, "same")(x),
        layers.DepthwiseConv2D((2, 3), 2, "same", depth_multiplier=2, activation="elu")(x),
    ]
    x = layers.Concatenate()(pools)
    x = layers.Concatenate(axis=1)([x, layers.AveragePooling2D((2, 1))(x)])
    x = layers.GlobalAveragePooling2D()(layers.Dense(5)(x))
    x = layers.Concatenate()([x, layers.GlobalMaxPooling2D()(stem)])
    return keras.Model(image, layers.Dense(3, activation="softmax")(x)), "categorical_crossentropy"


def channels_first(keras: Any) -> tuple[Any, str]:
    layers = keras.layers
    image = keras.Input((2, 7, 6))
    x = layers.Conv2D(3, 3, **FIRST)(layers.ZeroPadding2D(1, **FIRST)(image))
    x = layers.ReLU()(layers.Concatenate(axis=1)([x, image]))
    x = layers.BatchNormalization(axis=1)(x)
    x = layers.DepthwiseConv2D(2, **FIRST)(x)
    small = layers.MaxPooling2D(**FIRST)(x)
    ways = [
        layers.Flatten(**FIRST)(small),
        layers.Flatten()(layers.AveragePooling2D(2, **FIRST)(x)),
        layers.Flatten()(layers.Concatenate()([small, layers.Softmax(axis=2)(small)])),
        layers.Flatten()(layers.GlobalMaxPooling2D(keepdims=True, **FIRST)(x)),
        layers.GlobalAveragePooling2D(**FIRST)(x),
        layers.Flatten(**FIRST)(layers.BatchNormalization(axis=1)(layers.Reshape((-1, 3))(small))),
    ]
    output = layers.Dense(3, activation="sigmoid")(layers.Concatenate()(ways))
    return keras.Model(image, output), "binary_crossentropy"


def map_of_classes(keras: Any) -> tuple[Any, str]:
    """Its sigmoid is followed by a permutation that Keras does not see."""
    stack = [keras.Input((1, 4, 5)), keras.layers.Conv2D(3, 2, activation="sigmoid", **FIRST)]
    return keras.Sequential(stack), "binary_crossentropy"


def nested(keras: Any) -> tuple[Any, str]:
    """Several inputs, models within models, and frozen parts."""
    layers = keras.layers
    inner = keras.Input((5, 4, 2))
    frozen = keras.Sequential([keras.Input((4, 3, 3)), layers.BatchNormalization()])
    frozen.trainable = False
    x = layers.BatchNormalization(center=False)(layers.Conv2D(3, 2, use_bias=False)(inner))
    base = keras.Model(inner, layers.Conv2D(2, 1)(frozen(layers.LeakyReLU(0.1)(x))))

    inputs = {"picture": keras.Input((5, 4, 2), name="picture")}
    inputs["extra"] = keras.Input((3, 2), name="extra")
    extra = layers.Flatten()(layers.Dense(4, activation="selu")(inputs["extra"]))
    x = layers.Concatenate()([layers.Flatten()(base(inputs["picture"])), extra])
    x = layers.Dense(6, trainable=False)(x)
    return keras.Model(inputs, layers.Dense(1, activation="sigmoid")(x)), "binary_crossentropy"


def transfer(keras: Any) -> tuple[Any, str]:
    """Fine-tuning, of a part that is called with training=False."""
    layers = keras.layers
    base = keras.Sequential([keras.Input((5,)), layers.Dense(4), layers.BatchNormalization()])
    base.add(layers.Dropout(0.5))
    base.layers[1].trainable = False
    vector = keras.Input((5,))
    return keras.Model(vector, layers.Dense(2)(base(vector, training=False))), "mse"


def activations(keras: Any) -> tuple[Any, str]:
    layers = keras.layers
    vector = keras.Input((6,))
    x = layers.Dense(9)(vector)
    wide = layers.Rescaling(4.0)(x)
    names = [name for name in ACTIVATIONS if is_keras_3(keras) or name != "hard_silu"]
    ways = [layers.Activation(name)(x if name == "exponential" else wide) for name in names]
    ways += [layers.ReLU(6.0)(wide), layers.ReLU(negative_slope=0.4)(wide), layers.ELU(0.6)(wide)]
    ways += [layers.LeakyReLU()(wide), layers.Dense(2, activation=layers.LeakyReLU(0.1))(x)]
    x = layers.Rescaling(0.1)(layers.Concatenate()(ways))
    return keras.Model(vector, layers.Dense(2)(x)), "mean_squared_error"


def binary_softmax(keras: Any) -> tuple[Any, str]:
    """What mpi_learn's default loss makes of a classifier."""
    stack = [keras.Input((5,)), keras.layers.Dense(4, activation="softmax")]
    return keras.Sequential(stack), "binary_crossentropy"


MODELS = [sequential, branches, channels_first, map_of_classes, nested, transfer]
MODELS += [activations, binary_softmax]
