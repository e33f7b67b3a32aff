"""A stand-in for the Hugging Face Hub on the loopback address, with one model."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import huggingface_hub.constants

NAME = "owner/model"


@contextlib.contextmanager
def serving(cache, monkeypatch):
    """Runs a `MockHub`, and points huggingface_hub at it and at an empty cache."""
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        settings = {
            "ENDPOINT": server.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_TELEMETRY": True,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv("TFASR_CACHE", f"{cache}-tfasr")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("time.sleep", lambda seconds: None)  # The waits between retries.
        yield server
        server.shutdown()


class MockHub(ThreadingHTTPServer):
    """`statuses` holds the names of files for which the answer is an error."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits, self.revisions, self.statuses = {}, {}, {}
        self.downloads = []

    def commit(self, revision, files):
        """Points a revision at a new commit of these files, and returns its hash."""
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.revisions[revision] = commit
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        hub = self.server
        if self.path.startswith(f"/api/models/{NAME}"):
            return self.answer(200, {}, json.dumps(self.described()).encode())
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        commit = hub.revisions.get(revision, revision)
        if repository != NAME:
            return self.answer(404, {"X-Error-Code": "RepoNotFound"})
        if name in hub.statuses:
            return self.answer(hub.statuses[name], {})
        if commit not in hub.commits:
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        if name not in hub.commits[commit]:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        content = hub.commits[commit][name]
        if self.command == "GET":
            hub.downloads.append(name)
        etag = hashlib.sha1(content).hexdigest()
        return self.answer(200, {"X-Repo-Commit": commit, "ETag": f'"{etag}"'}, content)

    def do_GET(self):
        self.do_HEAD()

    def described(self):
        """The API's answer about the main branch: its commit, or its files."""
        commit = self.server.revisions["main"]
        files = self.server.commits[commit]
        if "/tree/" not in self.path:
            return {"id": NAME, "sha": commit, "siblings": [{"rfilename": n} for n in files]}
        return [
            {"type": "file", "path": n, "size": len(c), "oid": hashlib.sha1(c).hexdigest()}
            for n, c in files.items()
        ]

    def answer(self, status, headers, content=b""):
        self.send_response(status)
        for key, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *arguments):
        """Keeps requests out of the tests' output."""
