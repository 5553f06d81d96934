"""Finding a model's files, and fetching them the first time."""

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from superqode_opt.core.errors import FatalError
from superqode_opt.core.files import MEGABYTE

logger = logging.getLogger(__name__)

# Weights as safetensors only: a pickle or a repository's own Python would run its author's code.
_FILES: dict[str, Any] = {
    "allow_patterns": ["*.json", "*.safetensors", "*.jinja", "*.model", "merges.txt", "vocab.txt"],
    "ignore_patterns": ["*/*"],
}


def locate(name: str) -> Path:
    """The folder of that name, else the Hugging Face model. One that is cached needs no network."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        return folder
    if name.startswith((".", "/", "~")):
        raise FatalError(f"{folder} is not a folder. Check the path.")
    return _cached(name) or _download(name)


def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json")
    folder = Path(config).parent if isinstance(config, str) else None
    return folder if folder and _is_whole(folder) else None


def _is_whole(folder: Path) -> bool:
    """False after an interrupted download."""
    weights = {"model.safetensors"}
    with suppress(FileNotFoundError):
        weights = set(json.loads((folder / "model.safetensors.index.json").read_bytes())["weight_map"].values())
    return all((folder / name).exists() for name in (*weights, "tokenizer_config.json", "tokenizer.json"))


def _download(name: str) -> Path:
    from huggingface_hub import constants, snapshot_download
    from huggingface_hub.errors import HfHubHTTPError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            files = snapshot_download(name, dry_run=True, **_FILES)
            if size := sum(file.file_size or 0 for file in files if file.will_download):
                logger.warning("Downloading %s: %.0f MB, once, into %s.", name, size / MEGABYTE, constants.HF_HUB_CACHE)
            return Path(snapshot_download(name, **_FILES))
    except (HfHubHTTPError, OSError) as error:
        fix = "Check the name and the network, and set HF_TOKEN for a gated model."
        raise FatalError(f"it is not a folder, and Hugging Face did not serve it. {fix} ({error})") from None
