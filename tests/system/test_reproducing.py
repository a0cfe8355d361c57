"""The lines that a committed report prints put its files where its command reads them."""

import json
import os
import re
import shlex
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from test_project import REPORTS

from receval_nb.datasets.catalog import PUBLISHERS
from receval_nb.datasets.fetch import fetch
from receval_nb.io.sources import Folder
from receval_nb.notebook.batch_plan import plan

pytestmark = pytest.mark.slow


def write_archive(path, members):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def fetch_from_a_mirror(dataset, names, mirror):
    for place, download in enumerate(PUBLISHERS[dataset].downloads):
        write_archive(mirror / download.name, dict.fromkeys(["other"] if place else names, "stand-in"))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=mirror)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch(dataset, mirror=f"http://127.0.0.1:{server.server_port}")
        server.shutdown()


def download_from_a_mirror(words, names, mirror):
    package, version = next(word for word in words if "==" in word).split("==")
    stem = f"{package.replace('-', '_')}-{version}"
    members = {f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {package}\nVersion: {version}\n"}
    members[f"{stem}.dist-info/WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    write_archive(mirror / f"{stem}-py3-none-any.whl", members | {f"package/data/{name}": "stand-in" for name in names})
    offline = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(mirror)}
    subprocess.run([sys.executable, "-m", *words], env=os.environ | offline, check=True)


@pytest.mark.parametrize("folder", REPORTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_reader_who_follows_the_lines_finds_the_files(folder, tmp_path, monkeypatch):
    names = [file["name"] for file in json.loads((folder / "results.json").read_text())["provenance"]["files"]]
    section = BeautifulSoup((folder / "report.html").read_text(encoding="utf-8"), "html.parser").find(id="provenance")
    _install, *lines, command = (line for block in section.select("pre") for line in block.get_text().splitlines())
    (mirror := tmp_path / "mirror").mkdir()
    monkeypatch.chdir(tmp_path)
    if by_hand := re.search(r"Put it into (\S+) as (.*?);", section.get_text()):
        Path(by_hand[1]).mkdir(parents=True)
        for name in re.split(", | and ", by_hand[2]):
            Path(by_hand[1], name).write_text("stand-in")
    for line in lines:
        match words := shlex.split(line):
            case ["receval", "fetch", dataset]:
                fetch_from_a_mirror(dataset, names, mirror)
            case ["pip", "download", *_]:
                download_from_a_mirror(words, names, mirror)
            case _:
                subprocess.run(line, shell=True, check=True)

    _, _, notebook, *words = shlex.split(command)
    given = {words[place + 1]: words[place + 2] for place, word in enumerate(words) if word == "-p"}
    (entry,) = plan(notebook, given, None).entries
    paths = [entry.parameters.get(name) for name in ("events", "data_dir", "categories", "attributes", "friends")]
    places = [Folder(path) for path in paths if path]
    assert names and all(any(place.all(re.escape(name)) for place in places) for name in names)
