"""Downloads, from a server on the loopback interface. The catalogue here names no other host."""

import hashlib
import json
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from filelock import FileLock

from vstrt.cli.main import run
from vstrt.errors import VstrtError
from vstrt.models.store import catalogue, download
from vstrt.models.store.locate import find_model

CONTENT = bytes(range(256)) * 4000


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        with suppress(ConnectionError):
            self.answer("whole" if self.path == "/moved" else self.server.mode)

    def answer(self, mode):
        done = self.server.done
        if mode == "silent":
            done.wait()
            return
        self.send_response({"missing": 404, "redirect": 302}.get(mode, 200))
        self.send_header("Location", "/moved")
        if mode not in ("no length", "redirect"):
            self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        while mode == "drip" and not done.wait(0.02):
            self.wfile.write(b"x")
        self.wfile.write({"short": CONTENT[:1000], "wrong": CONTENT[::-1], "redirect": b""}.get(mode, CONTENT))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch, request):
    scheme = getattr(request, "param", "http")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if scheme == "https":
            server.authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            server.authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.mode, server.requests, server.done = "whole", 0, threading.Event()
        server.url = f"{scheme}://127.0.0.1:{server.server_port}/flownet.pkl"
        server.file = tmp_path / "cache/models/flownet.pkl"
        listing = tmp_path / "catalogue.toml"
        listing.write_text(
            'version = 1\n[models."rife-4.25"]\nrole = "rife"\nsummary = "A test"\nlicence = "MIT"\n'
            f'url = "{server.url}"\nsha256 = "{hashlib.sha256(CONTENT).hexdigest()}"\n'
        )
        shipped = catalogue.shipped_file
        monkeypatch.setattr(catalogue, "shipped_file", lambda name: listing if name == listing.name else shipped(name))
        monkeypatch.setenv("VSTRT_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("VSTRT_OFFLINE")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.done.set()
        server.shutdown()


def fetch():
    return find_model("rife-4.25", "rife")


@pytest.mark.parametrize("mode", ["whole", "no length", "redirect"])
def test_first_use_downloads_with_progress_on_standard_error(server, capfd, mode):
    server.mode = mode
    assert fetch().read_bytes() == CONTENT
    out, err = capfd.readouterr()
    assert out == ""
    assert "flownet.pkl" in err
    assert "MB" in err


def test_many_users_download_once(server):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: fetch(), range(4))) == {server.file}
    assert find_model(None, "rife") == server.file
    assert server.requests == 1


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("missing", "404"),
        ("short", "broke off after 1000 of"),
        ("wrong", "has the SHA-256"),
        ("silent", "stalled"),
        ("drip", "stalled"),
    ],
)
def test_failure_leaves_nothing_and_says_what_to_do(server, monkeypatch, mode, reason):
    server.mode = mode
    if reason == "stalled":
        monkeypatch.setattr(download, "STALL_SECONDS", 0.3)
    with pytest.raises(VstrtError, match=reason) as caught:
        fetch()
    assert f"download {server.url} and put it in {server.file.parent}" in str(caught.value)
    assert [path for path in server.file.parent.iterdir() if path.suffix != ".lock"] == []


def test_endless_file(server, monkeypatch):
    monkeypatch.setattr(download, "LARGEST_FILE", 1000)
    with pytest.raises(VstrtError, match="more data than any model"):
        fetch()


def test_wait_for_another_download_is_bounded(server, monkeypatch):
    monkeypatch.setattr(download, "LOCK_SECONDS", 0.1)
    server.file.parent.mkdir(parents=True)
    with (
        FileLock(server.file.with_name(".flownet.pkl.lock")),
        ThreadPoolExecutor(1) as pool,
        pytest.raises(VstrtError, match="another process"),
    ):
        pool.submit(fetch).result()


def test_default_falls_back_when_the_download_fails(server, caplog):
    server.mode = "missing"
    assert find_model(None, "rife") == find_model("builtin", "rife")
    assert "404" in caplog.text


def test_damaged_download_is_replaced_but_not_offline(server, monkeypatch):
    fetch().write_bytes(CONTENT[:-1])
    monkeypatch.setenv("VSTRT_OFFLINE", "1")
    with pytest.raises(VstrtError, match="wrong SHA-256"):
        fetch()
    assert server.requests == 1
    monkeypatch.setenv("VSTRT_OFFLINE", "0")
    assert fetch().read_bytes() == CONTENT


def test_users_folder_is_first_checked_and_never_written(server, tmp_path, monkeypatch):
    monkeypatch.setenv("VSTRT_MODELS", str(tmp_path))
    own = tmp_path / "flownet.pkl"
    own.write_bytes(CONTENT)
    assert fetch() == own
    own.write_bytes(b"other weights")
    with pytest.raises(VstrtError, match=r"not the published rife-4\.25"):
        fetch()
    assert (server.requests, own.read_bytes()) == (0, b"other weights")


def test_command_lists_and_fetches(server, capsys):
    def listed():
        assert run(["models", "--json"]) == 0
        return {row["name"]: row["on_disk"] for row in json.loads(capsys.readouterr().out)["models"]}

    assert listed() == {"builtin": True, "rife-4.25": False}
    assert run(["models", "fetch", "rife-4.25", "nonsense"]) == 2
    assert server.requests == 0
    assert run(["models", "fetch", "--all"]) == 0
    assert str(server.file) in capsys.readouterr().out
    assert listed() == {"builtin": True, "rife-4.25": True}


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a variable name the system's certificates")
@pytest.mark.parametrize("server", ["https"], indirect=True)
def test_a_server_is_trusted_only_if_the_system_trusts_it(server, tmp_path, monkeypatch):
    with pytest.raises(VstrtError, match="CERTIFICATE_VERIFY_FAILED"):
        fetch()
    server.authority.cert_pem.write_to_path(tmp_path / "root.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    assert fetch().read_bytes() == CONTENT
