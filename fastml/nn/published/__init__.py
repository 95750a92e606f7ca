"""Networks that others have trained, from a hub or a folder. Only data is read, never code."""

from os import PathLike

from fastml.nn.network import Network
from fastml.nn.published import resnet
from fastml.nn.published.files import Publication, Tensors


def load(source: str | PathLike) -> Network:
    publication = Publication(source)
    config = publication.settings("config.json")
    if str(config.get("architecture")) not in resnet.ARCHITECTURES:
        kind = config.get("architecture") or config.get("model_type")
        raise ValueError(
            f"{publication} has the architecture {kind!r:.80}, which fastml cannot load. It loads "
            f"these, as timm publishes them: {', '.join(resnet.ARCHITECTURES)}."
        )
    tensors = Tensors(publication)
    try:
        layers, shape = resnet.describe(config, tensors)
        network = Network._of(layers, shape, tensors.taken())
    except (KeyError, TypeError) as error:
        raise ValueError(f"The config.json of {publication} is malformed: {error!r}.") from None
    except ValueError as error:
        raise ValueError(f"Cannot load {publication}: {error}") from None
    network.origin = publication.name
    return network
