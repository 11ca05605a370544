"""How PaddleNLP's BERT-shaped encoders differ, and the sizes of one of them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from .._native import checks


@dataclass(frozen=True)
class Family:
    # Its classes are <prefix>Model and <prefix>For<Task>.
    prefix: str
    # The tensors that the encoder takes. Up to position_ids, this is their positional order.
    inputs: tuple[str, ...]
    # What the encoder hides when it gets no mask.
    hides: Literal["padding", "id 0", "nothing"] = "padding"
    # The pad_token_id of a config that names none.
    pad_id: int = 0
    # Added to every position, given or not, before the lookup.
    position_offset: int = 0
    # Whether default positions number only the real tokens, from pad_token_id + 1.
    positions_skip_padding: bool = False
    # Whether the config can switch on use_cache and output_attentions.
    has_options_in_config: bool = False

    @property
    def reads_pages(self) -> bool:
        """Whether tokens have boxes, and the patches of a page image follow them in each row."""
        return "bbox" in self.inputs


_BERT = ("input_ids", "token_type_ids", "position_ids", "attention_mask")

# By a config's model_type. UIE and UTC hold an ErnieModel, UIE-M an ErnieMModel, and UIE-X an
# ErnieLayoutModel.
FAMILIES = {
    "ernie": Family("Ernie", (*_BERT, "task_type_ids", "inputs_embeds")),
    "ernie_gram": Family("ErnieGram", (*_BERT, "inputs_embeds")),
    "ernie_m": Family(
        "ErnieM",
        ("input_ids", "position_ids", "attention_mask", "inputs_embeds"),
        hides="id 0",
        pad_id=1,
        position_offset=2,
    ),
    "ernie_layout": Family(
        "ErnieLayout",
        ("input_ids", "bbox", "image", "attention_mask", "token_type_ids", "position_ids"),
        hides="nothing",
    ),
    "bert": Family("Bert", _BERT, has_options_in_config=True),
    "roberta": Family("Roberta", (*_BERT, "inputs_embeds"), positions_skip_padding=True),
}


def parse_class_name(name: str) -> tuple[Family, str] | None:
    """The family, and the rest of the name: "Model", or a task such as "ForMaskedLM"."""
    for family in FAMILIES.values():
        role = name.removeprefix(family.prefix)
        if role != name and (role == "Model" or role.startswith("For")):
            return family, role
    return None


@dataclass(frozen=True)
class Encoder:
    """A family and a config. Sizes are read on demand, so a config needs only those in use."""

    op: str
    family: Family
    config: Mapping[str, Any]

    def size(self, name: str, least: int = 1) -> int:
        if name not in self.config:
            raise ValueError(
                f"{self.op}: config must have {name}, got only {sorted(self.config)}; use the "
                "config.json that save_pretrained wrote for this model."
            )
        return checks.integer(self.op, f"config's {name}", self.config[name], least)

    @property
    def pad_id(self) -> int:
        if self.config.get("pad_token_id") is None:
            return self.family.pad_id
        return self.size("pad_token_id", 0)

    @property
    def image_tokens(self) -> int:
        pool = self.config["image_feature_pool_shape"] if self.family.reads_pages else [0]
        return int(math.prod(pool[:2]))
