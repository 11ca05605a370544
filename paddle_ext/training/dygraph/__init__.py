"""What becomes of each op that an accelerated model calls in dygraph."""

from . import layers, simple, views

HANDLERS = {**views.HANDLERS, **simple.HANDLERS, **layers.HANDLERS}
