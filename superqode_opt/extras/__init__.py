"""Bridges to other tools. Each stands alone."""
