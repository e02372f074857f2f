from pathlib import Path

import pytest

from dist_rte.errors import InputError
from dist_rte.storage import Location, without_secrets


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3://key:se/cret@bucket/a", "s3://bucket/a"),
        ("ftp://user:se@cret@host/a@b", "ftp://host/a@b"),
        ("https://secret@host/a", "https://host/a"),
        ("https://host/a?secret", "https://host/a"),
        ("http://host:9000/a@b.tsv?user=me@host&signature=secret", "http://host:9000/a@b.tsv"),
        ("403 for 'https://host/a.tsv?X-Signature=secret&b=c' today", "403 for 'https://host/a.tsv' today"),
        ("abfs://container@account/part-?.tsv", "abfs://container@account/part-?.tsv"),
        ("/data/a:b@c?d=e", "/data/a:b@c?d=e"),
    ],
)
def test_credentials_are_never_shown(text, shown):
    assert without_secrets(text) == str(Location(text)) == shown


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("s3://bucket//a///b/", "s3://bucket/a/b"),
        ("GS:///Bucket/a", "gs://Bucket/a"),
        ("file:/data/a", "/data/a"),
        ("https://host/a/?signature=x//#top", "https://host/a?signature=x//"),
        ("https://host/copy/https://other/a.tsv", "https://host/copy/https://other/a.tsv"),
    ],
)
def test_a_url_is_read_as_it_was_meant(typed, url):
    assert Location.of(typed).url == url


def test_a_name_goes_before_the_query():
    file = Location.of("https://host/graph?signature=a/b") / "train.tsv"
    assert (file.url, file.name) == ("https://host/graph/train.tsv?signature=a/b", "train.tsv")


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("s3://key:SEC/RET@bucket/run", "s3://bucket/run cannot take credentials in its URL"),
        ("az://account:SECRET@container/run", "AZURE_STORAGE_CONNECTION_STRING"),
        ("s3:/bucket/run", "two slashes, as in s3://bucket/run"),
        ("s3:/key:SECRET@bucket/run", "two slashes, as in s3://bucket/run"),
        ("gs://", "names no bucket"),
    ],
)
def test_a_mistyped_url_is_refused_and_nothing_is_written(command, tmp_path, out, cause):
    outcome = command("train", "--out", out)
    outcome.assert_refused(cause)
    assert "SEC" not in outcome.err.replace("AWS_SECRET", "")
    assert not list(tmp_path.iterdir())


def test_a_url_that_went_through_pathlib_is_refused():
    with pytest.raises(InputError, match="pass it as a str"):
        Location.of(Path("gs://bucket/run"))


def test_a_url_that_lacks_its_flag_is_quoted_without_its_secret(command):
    command("train", "s3://key:secret@bucket/graph").assert_refused("did not expect 's3://bucket/graph'")
