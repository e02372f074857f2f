"""Print a command's results on standard output, for people or as JSON."""

import json
from collections.abc import Mapping
from typing import Any


def readable(value: Any) -> str:
    """Return a value as short text: thousands are separated, and a fraction has four significant digits."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else "none" if value is None else str(value)


def print_report(report: Mapping[str, Any], as_json: bool, indent: str = "") -> None:
    """Print a command's results as one JSON object, or as a line for each, with nested ones indented."""
    if as_json:
        print(json.dumps(report, allow_nan=False))
        return
    for name, value in report.items():
        if isinstance(value, Mapping):
            print(f"{indent}{name}")
            print_report(value, as_json, indent + "  ")
        else:
            print(f"{indent + name:<28} {readable(value)}")


def print_checkpoints(checkpoints: list[dict[str, Any]]) -> None:
    """Print a line for each checkpoint that `status` found: its epoch, size, time and any damage."""
    print("checkpoints")
    for each in checkpoints:
        facts = (
            f"epoch {each['epoch']}, {readable(each['bytes'])} bytes, {each['written_at']}, "
            if each["bytes"]
            else ""
        )
        print(f"  {each['name']:<20} {facts}{each['damage'] or 'verified'}")
