"""The few routes of the Hugging Face Hub that pushing and downloading use, in memory."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_of_the_tests"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Routes)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.commits = {}
        """For each repository, its files at each commit, the latest last."""
        self.private = set()


def _digest(content):
    return hashlib.sha1(content).hexdigest()


class _Routes(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/api/validate-yaml":
            return self._answer({})
        if not self._is_signed_in():
            return self._answer({"error": "Invalid credentials"}, 401)
        if self.path == "/api/repos/create":
            request = json.loads(body)
            name = f"{request['organization']}/{request['name']}"
            status = 409 if name in hub.commits else 200
            if status == 200 and (request.get("private") or request.get("visibility") == "private"):
                hub.private.add(name)
            hub.commits.setdefault(name, {"0" * 40: {}})
            return self._answer({"url": f"{hub.url}/{name}"}, status)
        name, action = re.fullmatch(r"/api/models/([^/]+/[^/]+)/(\w+)/main", self.path).groups()
        if action == "preupload":
            paths = [own["path"] for own in json.loads(body)["files"]]
            return self._answer(
                {"files": [{"path": own, "uploadMode": "regular", "shouldIgnore": False} for own in paths]}
            )
        files = dict([*hub.commits[name].values()][-1])
        for line in map(json.loads, body.splitlines()):
            if line["key"] == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del files[line["value"]["path"]]
        hub.commits[name][commit := _digest(body)] = files
        return self._answer({"commitUrl": f"{hub.url}/{name}/commit/{commit}", "commitOid": commit})

    def do_GET(self):
        route = re.fullmatch(
            r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?", unquote(urlsplit(self.path).path)
        )
        name, action, revision, path = route.groups()
        commits = self.server.commits.get(name)
        if commits is None or (name in self.server.private and not self._is_signed_in()):
            return self._answer({"error": "Repository not found"}, 404, {"X-Error-Code": "RepoNotFound"})
        commit = [*commits][-1] if revision in (None, "main") else revision
        if (files := commits.get(commit)) is None:
            return self._answer({"error": "Revision not found"}, 404, {"X-Error-Code": "RevisionNotFound"})
        if action == "resolve":
            return self._answer(files[path], 200, {"X-Repo-Commit": commit, "ETag": f'"{_digest(files[path])}"'})
        if action == "tree":
            return self._answer(
                [{"type": "file", "path": own, "size": len(files[own]), "oid": _digest(files[own])} for own in files]
            )
        siblings = [{"rfilename": own} for own in files]
        return self._answer({"id": name, "sha": commit, "private": name in self.server.private, "siblings": siblings})

    do_HEAD = do_GET  # noqa: N815

    def _is_signed_in(self):
        return self.headers["Authorization"] == f"Bearer {TOKEN}"

    def _answer(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
