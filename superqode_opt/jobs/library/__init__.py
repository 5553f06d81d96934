"""The jobs on all of a project's skills at once."""
