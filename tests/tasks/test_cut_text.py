"""YAML takes ` #` for a comment, which would silently weaken a check."""

import pytest

from superqode_opt.core.errors import InputError
from superqode_opt.tasks.loading import load_tasks


def load(tmp_path, value):
    path = tmp_path / "tasks.yaml"
    path.write_text(f"\ufeff- id: a\n  prompt: Größe 日本 🙂\n  expect_contains: {value}\n", encoding="utf-8")
    return load_tasks(path).tasks[0].expected_phrases


@pytest.mark.parametrize("value", ["bug #13", "use #fff", "use #00ff00"])
def test_text_that_yaml_would_cut_is_refused(tmp_path, value):
    with pytest.raises(InputError, match=r"line 3.*quotes"):
        load(tmp_path, value)


@pytest.mark.parametrize(
    ("value", "phrase"), [('"bug #13"', "bug #13"), ("bug # 13", "bug"), ("bug #note", "bug"), ("bug #add more", "bug")]
)
def test_quoted_text_and_real_comments_load(tmp_path, value, phrase):
    assert load(tmp_path, value) == (phrase,)
