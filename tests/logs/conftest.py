from tests.starting.conftest import api, project

__all__ = ["api", "project"]
