"""An accelerated model under ``to_static``: its graphs, and their check against dygraph."""
