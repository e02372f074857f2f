"""Results, on standard output."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from dist_rte.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa


def readable(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return f"{value:,}" if type(value) is int else "none" if value is None else str(value)


def print_report(report: Mapping[str, Any], as_json: bool, indent: str = "") -> None:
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
    print("checkpoints")
    for each in checkpoints:
        facts = (
            f"epoch {each['epoch']}, {readable(each['bytes'])} bytes, {each['written_at']}, "
            if each["bytes"]
            else ""
        )
        print(f"  {each['name']:<20} {facts}{each['damage'] or 'verified'}")


def print_rows(tables: "Iterable[pa.Table]") -> None:
    """Scored triples as TSV. Names are not quoted, so they come out as they went in."""
    import pyarrow as pa
    import pyarrow.compute as pc

    header = "head\trelation\ttail\tscore\n"
    for table in tables:
        for names in table.columns[:3]:
            if broken := names.filter(pc.match_substring_regex(names, r"[\t\n\r]")):
                raise InputError(f"TSV cannot hold the name {broken[0].as_py()!r}: use the Python interface")
        lines = pc.binary_join_element_wise(*(column.cast(pa.string()) for column in table.columns), "\t")
        sys.stdout.buffer.write((header + "\n".join([*lines.to_pylist(), ""])).encode())
        header = ""
    sys.stdout.buffer.write(header.encode())
