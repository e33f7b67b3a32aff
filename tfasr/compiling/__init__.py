"""Compiles a model's network for LiteRT, and makes bundles.

A pretrained family's graph is written directly. Other models need the converter of TensorFlow.
"""
