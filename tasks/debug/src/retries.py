def retry_limit(settings):
    """The `retries` setting. It is 3 where it is absent or None."""
    return settings.get("retries") or 3
