import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.tasks.loading import load_tasks


@pytest.fixture
def load(tmp_path):
    def load(text, suffix="yaml", **options):
        path = tmp_path / f"tasks.{suffix}"
        path.write_bytes(text.encode())
        return load_tasks(path, **options)

    return load


@pytest.fixture
def refusal(load):
    def refusal(text, suffix="yaml", **options):
        with pytest.raises(InputError) as caught:
            load(text, suffix, **options)
        return str(caught.value)

    return refusal
