"""A small HTTP server on loopback, which keeps what it was asked."""

import json
import ssl
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Server(ThreadingHTTPServer):
    """`answer` is given each request's path and body, and returns text, or a table to send as JSON.

    With a `certificate` it is a proxy that answers in place of the host that it is asked for.
    """

    def __init__(self, answer=lambda path, body: "served", certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.certificate, self.requests = answer, certificate, []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


def certificate_for(folder, host):
    path, name = folder / "server.crt", f"IP:{host}" if host[0].isdigit() else f"DNS:{host}"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", f"/CN={host}"]
    files = ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run([*request, "-addext", f"subjectAltName={name}", *files], check=True, capture_output=True)
    return path


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        answer = self.server.answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))).decode())
        body = (answer if isinstance(answer, str) else json.dumps(answer)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain" if isinstance(answer, str) else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.do_GET()

    def do_CONNECT(self):
        if not self.server.certificate:
            self.do_GET()
            return
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.server.certificate, self.server.certificate.with_suffix(".key"))
        with suppress(OSError), context.wrap_socket(self.connection, server_side=True) as secured:
            _Handler(secured, self.client_address, self.server)

    def log_message(self, *_):
        pass
