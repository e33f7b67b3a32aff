"""Adapts a large pretrained model to a user's speech on a CPU."""
