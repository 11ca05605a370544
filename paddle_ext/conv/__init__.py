"""Depthwise convolution: the function, the layer, and their swap into existing models."""
