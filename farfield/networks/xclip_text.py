"""The text side of X-CLIP (Ni et al., ECCV 2022)."""

import numpy as np
import torch

from farfield.core.errors import FarfieldError
from farfield.networks import hub
from farfield.networks.hugging_face import TextTower, _quiet_transformers, load_model


def fetch_xclip_text_tower(name: str) -> TextTower:
    """X-CLIP also adjusts a text to each clip. That is left out, so that a class is one vector."""
    with _quiet_transformers() as transformers:
        try:
            tokenizer = hub.load(transformers.AutoTokenizer, name, hub.TOKENIZER)
            model = load_model(transformers.XCLIPModel, name)[0].eval()
        except (OSError, ValueError, TypeError, ImportError) as error:
            cause = str(error).strip().partition("\n")[0]
            raise FarfieldError(f"the text side of {name} can't be loaded: {cause}") from error
    network, projection = model.text_model, model.text_projection
    length = model.config.text_config.max_position_embeddings

    @torch.no_grad()
    def tower(texts: list[str]) -> np.ndarray:
        tokens = tokenizer(texts, max_length=length, truncation=True)["input_ids"]
        pooled = torch.cat([network(torch.tensor([each])).pooler_output for each in tokens])
        return projection(pooled).float().numpy()

    return tower
