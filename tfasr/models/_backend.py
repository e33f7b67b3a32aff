"""Importing this checks that Keras runs on TensorFlow."""

from tfasr._errors import InputError

_REMEDY = (
    "tfasr needs Keras to run on TensorFlow. Set KERAS_BACKEND=tensorflow before it is imported."
)

try:
    import keras
except ModuleNotFoundError as error:
    if error.name not in ("torch", "jax", "openvino"):
        raise
    raise InputError(_REMEDY) from None
if keras.backend.backend() != "tensorflow":
    raise InputError(_REMEDY)
