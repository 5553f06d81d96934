"""A Hugging Face model in this process: no key and no server."""
