"""Writes and runs LiteRT files. Nothing here imports TensorFlow."""
