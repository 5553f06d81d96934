"""The Python front: check the keywords, call one workflow, print nothing. Import it from `superqode_opt`."""
