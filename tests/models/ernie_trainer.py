"""A stock program that fine-tunes ERNIE with PaddleNLP's Trainer, on made-up rows.

Its arguments are a folder, the number of layers, their width, and the number of steps.
"""

import sys

import numpy as np
from paddlenlp.trainer import Trainer, TrainingArguments, set_seed
from paddlenlp.transformers import ErnieConfig, ErnieForSequenceClassification

folder, (layers, width, steps) = sys.argv[1], map(int, sys.argv[2:])
arguments = TrainingArguments(
    folder,
    device="cpu",
    max_steps=steps,
    per_device_train_batch_size=8,
    learning_rate=1e-4,
    weight_decay=0.01,
    logging_steps=1,
    save_steps=steps,
    disable_tqdm=True,
    report_to=[],
)
set_seed(0)
config = ErnieConfig(
    vocab_size=18000,
    hidden_size=width,
    num_hidden_layers=layers,
    num_attention_heads=width // 64,
    intermediate_size=4 * width,
)
tokens = np.random.default_rng(0).integers(1, 1000, (64, 128))
rows = [{"input_ids": row + 1000 * (i % 2), "labels": i % 2} for i, row in enumerate(tokens)]
Trainer(ErnieForSequenceClassification(config), args=arguments, train_dataset=rows).train()
