"""A package mirror on loopback, such as a company has. It serves what was fetched, to pip and to npm."""

import hashlib
import json
import tarfile
import threading
from collections import defaultdict
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from tests.night.packages import NPM_FILES, PYPI_FILES, integrity_of


class Mirror(ThreadingHTTPServer):
    # npm opens many connections at once.
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        origin = f"http://127.0.0.1:{self.server_port}"
        self.index_url = f"{origin}/pypi/simple/"
        self.registry_url = f"{origin}/npm/"
        # By path, a content type and a body.
        self.pages = _python_index() | _npm_registry(origin)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(unquote(self.path))
        if page is None:
            self.send_error(HTTPStatus.NOT_FOUND)
            return
        content_type, body = page
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _python_index():
    """The simple repository API, with one file for each project."""
    pages = {}
    for file in PYPI_FILES.iterdir():
        content = file.read_bytes()
        project = canonicalize_name(file.name.partition("-")[0])
        path = f"/pypi/files/{file.name}"
        link = f'<!DOCTYPE html><a href="{path}#sha256={hashlib.sha256(content).hexdigest()}">{file.name}</a>'
        pages[f"/pypi/simple/{project}/"] = ("text/html", link.encode())
        pages[path] = ("application/octet-stream", content)
    return pages


def _npm_registry(origin):
    pages = {}
    versions_by_name = defaultdict(dict)
    for file in NPM_FILES.iterdir():
        with tarfile.open(file) as archive:
            manifest = json.load(archive.extractfile("package/package.json"))
        path = f"/npm/{manifest['name']}/-/{file.name}"
        manifest["dist"] = {"tarball": origin + path, "integrity": integrity_of(file)}
        versions_by_name[manifest["name"]][manifest["version"]] = manifest
        pages[path] = ("application/octet-stream", file.read_bytes())
    for name, versions in versions_by_name.items():
        pages[f"/npm/{name}"] = ("application/json", json.dumps({"name": name, "versions": versions}).encode())
    return pages
