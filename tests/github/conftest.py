"""A loopback server for the parts of GitHub's REST API that the bot uses, with their failures."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

TOKEN = "ghs_loopbackOnly"
REPOSITORY = "/api/v3/repos/acme/ops"


class FakeGitHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.login = None  # an Actions token
        self.comments = []
        self.pulls = []
        self.requests = []
        self.faults = []
        self.closing = threading.Event()

    def fail(self, method, status, message="", headers=None, takes_effect=False):
        """Spoils the next request of a method. `status` may also be "drop" or "hang"."""
        self.faults.append((method, takes_effect, (status, {"message": message}, headers or {})))

    def add_comment(self, login, body):
        comment = {"id": len(self.comments) + 1, "user": login and {"login": login}}
        self.comments.append(comment | ({"body": body} if body else {}))

    def add_pull(self, number, sha, repository="fork/ops"):
        head = {"sha": sha, "label": f"{repository.split('/')[0]}:topic", "repo": {"full_name": repository}}
        self.pulls.append({"number": number, "head": head})

    def answer(self, method, path, query, content):
        if len(content.get("body", "")) > 65_536:
            return 422, {"message": "Body is too long"}, {}
        match method, path.removeprefix(REPOSITORY).strip("/").split("/"):
            case "GET", ["api", "v3", "user"] if self.login:
                return 200, {"login": self.login}, {}
            case "GET", ["api", "v3", "user"]:
                return 403, {"message": "Resource not accessible by integration"}, {}
            case "GET", ["issues", "7", "comments"]:
                return self.page(self.comments, query)
            case "POST", ["issues", "7", "comments"]:
                self.add_comment(self.login or "github-actions[bot]", content["body"])
                return 201, self.comments[-1], {}
            case "PATCH", ["issues", "comments", number]:
                self.comments[int(number) - 1].update(content)
                return 200, self.comments[int(number) - 1], {}
            case "GET", ["pulls"] if query["state"] == "open":
                return self.page(
                    [pull for pull in self.pulls if pull["head"]["label"] == query["head"]], query
                )
            case "GET", ["pulls", "7"]:
                return 200, self.pulls[0], {}
        return 404, {"message": "Not Found"}, {}

    def page(self, items, query):
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), 100)
        link = f'<http://127.0.0.1:{self.server_port}/?page={page + 1}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], {"Link": link} if len(items) > page * size else {}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        status, content, headers = self.decide()
        if status == "hang":
            self.server.closing.wait(30)
        if status in ("hang", "drop"):
            return
        body = json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def decide(self):
        server, url = self.server, urlsplit(self.path)
        content = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = self.command, url.path, dict(parse_qsl(url.query)), content
        server.requests.append(self.command)
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {"message": f"Bad credentials: {self.headers['Authorization']}"}, {}
        if server.faults and server.faults[0][0] == self.command:
            _, takes_effect, reply = server.faults.pop(0)
            if takes_effect:
                server.answer(*request)
            return reply
        return server.answer(*request)

    do_GET = do_POST = do_PATCH = respond

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """Automatic, so that no test here can reach the real host."""
    for name in [name for name in os.environ if name.startswith("GITHUB_")]:
        monkeypatch.delenv(name)
    with FakeGitHub() as server:
        monkeypatch.setenv("GITHUB_API_URL", f"http://127.0.0.1:{server.server_port}/api/v3")
        monkeypatch.setenv("GITHUB_REPOSITORY", "acme/ops")
        monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def set_event(tmp_path, monkeypatch):
    def set_event(**payload):
        (tmp_path / "event.json").write_text(json.dumps(payload))
        monkeypatch.setenv("GITHUB_EVENT_PATH", str(tmp_path / "event.json"))

    return set_event


@pytest.fixture
def fork_run():
    return {
        "event": "pull_request",
        "head_sha": "measured",
        "head_branch": "topic",
        "head_repository": {"full_name": "fork/ops"},
        "pull_requests": [],
    }
