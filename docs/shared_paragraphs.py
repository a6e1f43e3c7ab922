"""Gives the API reference the docstrings as they are after import, with shared paragraphs in."""

import inspect
from typing import Any

import griffe


class SharedParagraphs(griffe.Extension):
    def on_class_instance(self, *, cls: griffe.Class, **details: Any) -> None:
        if cls.docstring and any("with_shared_docs" in str(d.value) for d in cls.decorators):
            cls.docstring.value = inspect.getdoc(griffe.dynamic_import(cls.path))
