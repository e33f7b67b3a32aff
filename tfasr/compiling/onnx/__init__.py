"""Writes a family's network as ONNX, from the same graph as for LiteRT.

Only `exporting` can be imported without the extra `onnx`.
"""
