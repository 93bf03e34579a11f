"""Turning counts into a model: the driver that runs the steps, and the code that all smoothing methods use."""
