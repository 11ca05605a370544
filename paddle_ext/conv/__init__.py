"""Depthwise convolution: the function, the layer, and which stock layers it suits."""
