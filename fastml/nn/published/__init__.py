"""Networks that others have trained, from a hub or a folder. Only data is read, never code."""

from os import PathLike

from numpy.typing import DTypeLike

from fastml.nn.network import Network
from fastml.nn.published import bert, resnet
from fastml.nn.published.files import Publication, Tensors


def load(source: str | PathLike, dtype: DTypeLike = "float32") -> Network:
    publication = Publication(source)
    config = publication.settings("config.json")
    kind = config.get("architecture") or config.get("model_type")
    if kind != "bert" and str(kind) not in resnet.ARCHITECTURES:
        raise ValueError(
            f"{publication} has the architecture {kind!r:.80}, which fastml cannot load. It loads "
            f"BERT encoders, and these as timm publishes them: {', '.join(resnet.ARCHITECTURES)}."
        )
    tensors = Tensors(publication)
    try:
        layers, shape = (bert if kind == "bert" else resnet).describe(config, tensors)
        network = Network._of(layers, shape, tensors.taken(), dtype)
    except (KeyError, TypeError) as error:
        raise ValueError(f"The config.json of {publication} is malformed: {error!r}.") from None
    except ValueError as error:
        raise ValueError(f"Cannot load {publication}: {error}") from None
    network.origin = publication.name
    return network
