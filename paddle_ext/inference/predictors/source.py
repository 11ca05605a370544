"""The model that a program's config names, held so that the program may delete its files."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import paddle.inference

from ..._paddle import configs
from ..held import HeldFiles

PARAMETERS = "model.pdiparams"


class SourceModel:
    def __init__(self, config: Any) -> None:
        """Raises OSError."""
        self.config, self.is_in_memory = paddle.inference.Config(config), config.model_from_memory()
        if self.is_in_memory:
            graph, parameters = configs.buffers_of(config)
            self.graph_name = "model.json" if configs.is_json(graph) else "model.pdmodel"
            self.files = HeldFiles.in_memory({self.graph_name: graph, PARAMETERS: parameters})
        elif graph_file := config.prog_file():
            self.graph_name = (
                "model.json" if Path(graph_file).suffix == ".json" else "model.pdmodel"
            )
            paths = {self.graph_name: graph_file, PARAMETERS: config.params_file()}
            self.files = HeldFiles({name: io.FileIO(path) for name, path in paths.items() if path})
        else:
            raise FileNotFoundError("its config names no graph file")
        self._stamps = self.files.stamps()

    def is_unchanged(self) -> bool:
        return self.files.stamps() == self._stamps

    def holds_our_ops(self) -> bool:
        return b"paddle_ext_" in self.files.path_of(self.graph_name).read_bytes()
