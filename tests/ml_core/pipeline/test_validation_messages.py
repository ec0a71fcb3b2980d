"""The messages for invalid settings, and the labels of the built-in ones."""

from typing import get_args

import pytest

from ml_core import registry
from ml_core.errors import UserError
from ml_core.pipeline.settings import Settings


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"model": {"layers": "many"}}, "model.layers: Enter a whole number, not 'many'."),
        ({"model": {"layers": ""}}, "model.layers: Enter a number. This cannot be empty."),
        ({"model": {"layers": "0"}}, "model.layers: Enter a number above 0, not 0."),
        ({"model": {"dropout": 1.5}}, "model.dropout: Enter a number below 1, not 1.5."),
        ({"model": 3}, "model: Enter names with their values, such as {name: value}, not 3."),
        ({"seeds": []}, "seeds: Give 1 or more values."),
        ({"arms": "llm, vlm"}, "arms: Enter a list, such as [a, b], not 'llm, vlm'."),
        ({"precision": "fp8"}, "precision: Choose 'auto', 'bf16' or 'fp32', not 'fp8'."),
        ({"tasks": {"a b": {}}}, "tasks.a b: 'a b' is not a valid name. Use up to 40 lowercase"),
        ({"tasks": {"a": {"table": "B"}}}, "tasks.a.table: 'B' is not a valid name."),
    ],
)
def test_invalid_setting_gets_plain_message(overrides, expected_error):
    with pytest.raises(UserError) as error:
        registry.get_study_type("vokenization").configure(overrides=overrides)

    assert error.value.format_message().startswith(expected_error)


def list_leaf_fields(model):
    for name, field in model.model_fields.items():
        nested_models = [
            annotation
            for annotation in (field.annotation, *get_args(field.annotation))
            if isinstance(annotation, type) and issubclass(annotation, Settings)
        ]
        if nested_models:
            yield from list_leaf_fields(nested_models[0])
        else:
            yield name, field


@pytest.mark.parametrize(
    "type_name", ["vokenization", "bilingual-lstm", "glyph-fusion", "evaluation"]
)
def test_every_setting_has_title_and_description(type_name):
    fields = list_leaf_fields(registry.get_study_type(type_name).settings)
    assert [name for name, field in fields if not (field.title and field.description)] == []
