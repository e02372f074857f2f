import gzip
from urllib.parse import unquote

import pytest

import dist_rte
from dist_rte.data.ranged_file import RangedFile
from dist_rte.errors import DamagedError, TransientError
from dist_rte.storage import Location, RefusedError
from tests.storage.servers import answering, ranged

GRAPH = "".join(f"person{number}\tknows\tperson{number + 1}\n" for number in range(300)).encode()
QUERY = "?Credential=me%2F2027%2fs3@host&Signature=SECRET%3D/"


def signed_for_one_file(request):
    return ranged(request, GRAPH) if request.path == f"/graph.tsv{QUERY}" else (403, {}, b"")


def compressing_on_the_fly(request):
    if "gzip" in request.headers["Accept-Encoding"]:
        return ranged(request, gzip.compress(GRAPH), {"Content-Encoding": "gzip"})
    return ranged(request, GRAPH)


def ignoring_ranges(request):
    return 200, {}, GRAPH


def telling_no_size(request):
    return 200, {"Content-Length": None}, GRAPH


@pytest.mark.parametrize("answer", [compressing_on_the_fly, ignoring_ranges, telling_no_size])
def test_sizes_and_ranges_are_those_of_the_file_on_any_server(answer):
    with answering(answer) as url:
        file = Location.of(f"{url}/graph.tsv")
        assert file.details()["size"] == len(GRAPH)
        opened = RangedFile(file, len(GRAPH))
        opened.seek(100)
        assert [file.read(), opened.read(100)] == [GRAPH, GRAPH[100:200]]


def test_an_empty_file_has_size_zero():
    with answering(lambda request: ranged(request, b"")) as url:
        assert Location.of(f"{url}/empty.tsv").details()["size"] == 0


def test_a_file_that_is_shorter_than_listed_is_an_error_and_no_early_end():
    with answering(lambda request: ranged(request, GRAPH[:100])) as url, pytest.raises(DamagedError):
        RangedFile(Location.of(f"{url}/graph.tsv"), len(GRAPH)).read()


def test_a_name_with_spaces_and_accents_is_found():
    def answer(request):
        return ranged(request, GRAPH) if unquote(request.path) == "/my café.tsv" else (404, {}, b"")

    with answering(answer) as url:
        assert Location.of(f"{url}/my café.tsv").read() == Location.of(f"{url}/my%20café.tsv").read() == GRAPH
        assert not Location.of(f"{url}/other.tsv").exists()


def test_a_signed_url_is_sent_exactly_and_never_shown_or_stored(command, tmp_path):
    with answering(signed_for_one_file) as url:
        outcome = command("prepare", "--data", f"{url}/graph.tsv{QUERY}", "--out", "remote", "--json")
    (tmp_path / "graph.tsv").write_bytes(GRAPH)
    assert outcome.json == command("prepare", "--data", "graph.tsv", "--out", "local", "--json").json
    assert "SECRET" not in outcome.err + outcome.out
    assert not [file for file in tmp_path.rglob("*.*") if b"SECRET" in file.read_bytes()]


def test_a_redirect_to_a_signed_url_is_followed_exactly():
    def answer(request):
        if request.path == "/latest.tsv":
            return 302, {"Location": f"/graph.tsv{QUERY}"}, b""
        return signed_for_one_file(request)

    with answering(answer) as url:
        assert Location.of(f"{url}/latest.tsv").read(5, 50) == GRAPH[5:50]


def test_a_url_that_s3_signed_gives_the_graph(command, s3_url):
    file = Location.of(s3_url) / "graph.tsv"
    file.write(GRAPH)
    signed = command("inspect", "--data", file.fs.sign(file.path), "--json")
    assert signed.json["entities"] == 301
    assert "Signature" not in signed.err + signed.out


def test_a_signature_for_a_whole_folder_opens_a_prepared_graph(command, tmp_path):
    def answer(request):
        path = tmp_path / request.path.removesuffix(QUERY).lstrip("/")
        return (
            ranged(request, path.read_bytes())
            if request.path.endswith(QUERY) and path.is_file()
            else (403, {}, b"")
        )

    (tmp_path / "graph.tsv").write_bytes(GRAPH)
    counts = command("prepare", "--data", "graph.tsv", "--out", "prepared", "--json").json
    with answering(answer) as url:
        assert (
            command("prepare", "--data", f"{url}/prepared{QUERY}", "--out", "copy", "--json").json == counts
        )


def test_an_expired_signature_is_named_as_a_refusal_of_the_file(command):
    with answering(signed_for_one_file) as url:
        outcome = command("prepare", "--data", f"{url}/graph.tsv?Signature=SECRET", "--out", "prepared")
    outcome.assert_refused(f"{url}/graph.tsv: the server answered 403 Forbidden")
    assert "SECRET" not in outcome.err


@pytest.mark.parametrize("status", [400, 401, 403, 405, 410, 451])
def test_a_refusal_is_not_retried_or_taken_for_a_missing_file(status):
    requests = []
    with (
        answering(lambda request: requests.append(request) or (status, {}, b"")) as url,
        pytest.raises(RefusedError, match=f"answered {status}"),
    ):
        Location.of(f"{url}/graph.tsv").exists()
    assert len(requests) == 1


def test_a_busy_server_is_asked_again():
    failures = [429, 503]
    with answering(lambda request: (failures.pop(), {}, b"") if failures else ranged(request, GRAPH)) as url:
        assert Location.of(f"{url}/graph.tsv").details()["size"] == len(GRAPH)


def test_a_server_that_is_down_is_not_taken_for_a_missing_file():
    with answering(ignoring_ranges) as url:
        file = Location.of(f"{url}/graph.tsv", 0.3)
    with pytest.raises(TransientError, match="cannot find"):
        file.exists()


def test_output_to_a_web_server_is_refused(command):
    with answering(lambda request: (404, {}, b"")) as url:
        command("train", "--out", f"{url}/run").assert_refused("web URLs are read-only")


def test_a_run_is_read_from_a_server_that_ignores_ranges(run_folder):
    def answer(request):
        file = run_folder / request.path.lstrip("/")
        if file.is_dir():
            links = (f'<a href="/{child.relative_to(run_folder)}">' for child in file.iterdir())
            return 200, {"Content-Type": "text/html"}, "".join(links).encode()
        return (200, {}, file.read_bytes()) if file.exists() else (404, {}, b"")

    with answering(answer) as url:
        assert dist_rte.load(url).embeddings(["e20"]).equal(dist_rte.load(run_folder).embeddings(["e20"]))
