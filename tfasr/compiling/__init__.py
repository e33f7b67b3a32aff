"""Compiles a model's network for LiteRT, and makes bundles.

A pretrained family's graph is written directly. Only other models need TensorFlow, for its converter.
"""
