"""A BERT of a few words, in the files of a published one."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["[UNK]", "[CLS]", "[SEP]", "a", "b", "c", "d"]
CONFIG = {
    "model_type": "bert",
    "vocab_size": len(WORDS),
    "hidden_size": 8,
    "intermediate_size": 5,
    "max_position_embeddings": 10,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
}
IN_A_BLOCK = {
    **{f"attention.self.{part}": (8, 8) for part in ("query", "key", "value")},
    "attention.output.dense": (8, 8),
    "attention.output.LayerNorm": (8,),
    "intermediate.dense": (5, 8),
    "output.dense": (8, 5),
    "output.LayerNorm": (8,),
}


def write_bert(folder):
    tables = {"word": len(WORDS), "position": 10, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings.weight": (rows, 8) for name, rows in tables.items()}
    layers = {f"encoder.layer.{k}.{name}": s for k in (0, 1) for name, s in IN_A_BLOCK.items()}
    for name, shape in {"embeddings.LayerNorm": (8,), "pooler.dense": (8, 8), **layers}.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    tensors = {
        f"bert.{name}": np.sin((k + np.arange(np.prod(shape))) ** 2).reshape(shape).astype("f") / 2
        for k, (name, shape) in enumerate(shapes.items(), 1)
    }
    tokenizer = Tokenizer(
        models.WordPiece(dict(zip(WORDS, range(7), strict=True)), unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))

    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIG))
    return folder
