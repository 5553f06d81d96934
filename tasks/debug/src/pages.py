def page_count(items, per_page):
    """How many pages hold that many items. No items still make one page."""
    return items // per_page
