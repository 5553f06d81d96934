"""A model whose replies come from files, so that any person or agent can be that model."""
