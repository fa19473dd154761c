"""Bringing the manifest of an earlier format up to date."""

from collections.abc import Callable
from typing import Any

Manifest = dict[str, Any]


def _from_format_1(manifest: Manifest) -> Manifest:
    """A forecaster's `carry` became the weight of its `baseline`, and models could be stacked."""

    def updated(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(updated, node))
        if not isinstance(node, dict) or "class" not in node:
            return node
        fields = {name: updated(value) for name, value in node["fields"].items()}
        if node["class"] == "Forecaster" and (weight := fields.pop("carry")) is not None:
            fields["baseline"] = {"class": "LastValue", "fields": {"weight": weight}}
        return {"class": node["class"], "fields": fields}

    return {**manifest, "jaxesn": 2, "model": updated(manifest["model"]), "stack": []}


_MIGRATIONS: dict[int, Callable[[Manifest], Manifest]] = {1: _from_format_1}
FORMAT = max(_MIGRATIONS) + 1


def migrate(manifest: Manifest) -> Manifest:
    """The manifest in the present format."""
    while manifest["jaxesn"] < FORMAT:
        manifest = _MIGRATIONS[manifest["jaxesn"]](manifest)
    return manifest
