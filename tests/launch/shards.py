"""A run's last checkpoint, read without the product's help."""

import json

import fsspec


def last_checkpoint(run):
    """The manifest, from a folder or a URL; None if the run has no checkpoint."""
    files, path = fsspec.url_to_fs(str(run), use_listings_cache=False)
    manifests = files.glob(f"{path}/checkpoints/*/manifest.json")
    return json.loads(files.cat_file(max(manifests))) if manifests else None


def entity_shares(run):
    """The fraction of the entity table in each shard of the last checkpoint."""
    shards = [shard for shard in last_checkpoint(run)["shards"] if shard["block"] == "embedding"]
    rows = [shard["stop"] - shard["start"] for shard in shards]
    return [count / sum(rows) for count in rows]
