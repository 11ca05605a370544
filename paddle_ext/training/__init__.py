"""``accelerate``: our kernels in the place of Paddle's, in models that go on training."""
