"""Downloads, against a server on the loopback address. No test reaches a publisher."""

import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from click.testing import CliRunner

import receval_nb as rv
from receval_nb.cli import main
from receval_nb.datasets.catalog import PUBLISHERS, Download

RATINGS = b"1::7::5::881250949\n"
with zipfile.ZipFile(_buffer := io.BytesIO(), "w") as _archive:
    _archive.writestr("ml/ratings.dat", RATINGS)
ARCHIVE = _buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = b"<html>Please log in</html>" if "page" in self.path else ARCHIVE
        self.send_response(404 if "gone" in self.path else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:50] if "cut" in self.path else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def fetch(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def fetch(path="ok", mirror=None, **known):
        publisher = replace(PUBLISHERS["movielens"], downloads=(Download(f"{address}/{path}/ml.zip", **known),))
        monkeypatch.setitem(PUBLISHERS, "movielens", publisher)
        return CliRunner().invoke(
            main, ["fetch", "movielens", "--out", tmp_path, *(["--mirror", f"{address}/{mirror}"] if mirror else [])]
        )

    yield fetch
    server.shutdown()
    server.server_close()


def test_a_download_shows_its_terms_is_checked_and_loads(fetch, tmp_path):
    known = {"md5": hashlib.md5(ARCHIVE).hexdigest(), "members": {"ratings.dat": hashlib.md5(RATINGS).hexdigest()}}
    result = fetch(**known)
    assert result.exit_code == 0 and "Terms of use" in result.output and "md5 is the expected one" in result.output
    assert len(rv.load("movielens", tmp_path).events) == 1
    assert "already here" in fetch("gone", **known).output


@pytest.mark.parametrize(
    ("path", "known", "cause"),
    [
        ("ok", {"md5": "0" * 32}, "has the md5"),
        ("ok", {"members": {"ratings.dat": "0" * 32}}, "published md5"),
        ("ok", {"members": {"train.csv": "0" * 32}}, "train.csv was not found"),
        ("ok", {"size": 5}, "bytes, not 5"),
        ("cut", {}, "could not be downloaded"),
        ("gone", {}, "404"),
        ("page", {}, "not a whole zip"),
    ],
)
def test_a_bad_download_leaves_no_file(fetch, tmp_path, path, known, cause):
    result = fetch(path, **known)
    assert result.exit_code == 1 and cause in result.output and not list(tmp_path.iterdir())


def test_a_third_partys_hash_only_warns(fetch, tmp_path):
    assert "Warning" in fetch(md5="0" * 32, certain=False).output and (tmp_path / "ml.zip").exists()


def test_a_mirror_stands_in_for_the_publisher(fetch):
    assert fetch("gone", mirror="ok").exit_code == 0


def test_yelp_says_what_to_do_by_hand(tmp_path):
    result = CliRunner().invoke(main, ["fetch", "yelp", "--out", tmp_path])
    assert result.exit_code == 1 and "Accept the terms" in result.output
