"""Tell the Parquet files that we wrote, and may replace, from users' own."""

import pyarrow as pa
import pyarrow.parquet as pq

from dist_rte.storage import Location


def parquet_metadata(file: Location) -> dict[bytes, bytes]:
    """Nothing, if it is not a Parquet file."""
    if file.details()["type"] != "file":
        return {}
    try:
        return file.request("read", lambda: pq.read_schema(file.path, filesystem=file.fs)).metadata or {}
    except pa.ArrowInvalid:
        return {}
