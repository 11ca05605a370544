"""Small real PaddleNLP models, and inputs for them."""

import copy

import numpy as np
import paddle
from paddlenlp import transformers

import paddle_ext as pe

KINDS = ["ErnieModel", "ErnieForTokenClassification", "ErnieForSequenceClassification"]
LENGTHS = np.array([3, 12, 5, 4, 9, 3])
MASK = (np.arange(12) < LENGTHS[:, None]).astype("int64")
IDS = np.random.default_rng(0).integers(4, 50, MASK.shape) * MASK
TYPES = MASK * (np.arange(12) >= 2)
LABELS = np.where(MASK, IDS % 3, -100)


def build(kind="ErnieForTokenClassification", **changes):
    model_class = getattr(transformers, kind) if isinstance(kind, str) else kind
    config = model_class.config_class(
        vocab_size=50,
        hidden_size=24,
        embedding_size=24,
        num_hidden_layers=2,
        num_attention_heads=6,
        intermediate_size=32,
        max_position_embeddings=16,
        type_vocab_size=2,
        num_labels=3,
        hidden_dropout_prob=0,
        attention_probs_dropout_prob=0,
        use_task_id=True,
        image_feature_pool_shape=[2, 2, 256],
        initializer_range=0.3,
    )
    config.update(changes)
    model = model_class(config)
    model.eval()
    return model


def pair(kind, *budget, **options):
    stock = build(kind)
    return stock, pe.guard_ernie(copy.deepcopy(stock), *budget, **options)


def tensors(**arrays):
    return {
        k: paddle.to_tensor(v.copy()) if isinstance(v, np.ndarray) else v for k, v in arrays.items()
    }
