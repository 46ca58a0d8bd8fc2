"""A mock of the Hugging Face Hub and of its CDN, written from the Hub's documentation."""

import hashlib
import itertools
import json
import re
from urllib.parse import quote, unquote

from servers import Response, Server, build_range_response

MAX_GIT_FILE_SIZE = 1000


def compute_git_id(content):
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()


class Cdn(Server):
    """Serves signed URLs. One that was signed for a Range serves only that range."""

    def __init__(self):
        super().__init__()
        self.grants, self.counter = {}, itertools.count()
        self.is_single_use = False

    def sign_url(self, content, signed_range):
        signature = f"s1gnature{next(self.counter)}"
        self.grants[signature] = content, signed_range
        return f"{self.url}/blob?Signature={signature}"

    def respond(self, request):
        find_grant = self.grants.pop if self.is_single_use else self.grants.get
        content, signed_range = find_grant(request.query["Signature"], (None, None))
        if content is None or signed_range not in (None, request.headers["Range"]):
            return Response(403, f"Auth failed: {request.target}".encode())
        # As on the real CDN, this has the length of the Hub's hash and another value.
        etag = hashlib.sha3_256(content[:4096] + content[-4096:]).hexdigest()
        return build_range_response(request, content, {"ETag": f'"{etag}"'})


class Hub(Server):
    """Serves the tree and resolve endpoints of the dataset owner/name."""

    def __init__(self, cdn):
        super().__init__()
        self.cdn, self.commits, self.refs = cdn, {}, {}
        self.page_size, self.link_origin = 1000, self.url
        self.signs_range = True
        self.get_access_error = lambda request: None

    def push(self, files, ref="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = self.commits.get(self.refs.get(ref), {}) | files
        self.refs[ref] = commit
        return commit

    def count_resolve_requests(self):
        """Counts those for data files, and not the lookup of their manifest."""
        paths = (request.path for request in self.requests)
        return sum("/resolve/" in path and not path.endswith(".manifest.json") for path in paths)

    def respond(self, request):
        route = (
            r"(?:/api|/api/(resolve-cache))?/datasets/([^/]+/[^/]+)/(tree|resolve)/([^/]+)/?(.*)"
        )
        groups = re.fullmatch(route, request.target.partition("?")[0]).groups("")
        cache, dataset, action, revision, path = map(unquote, groups)
        if error := self.get_access_error(request):
            return error
        if dataset != "owner/name":
            return Response(401, headers={"X-Error-Code": "RepoNotFound"})
        commit = self.refs.get(revision, revision)
        if commit not in self.commits:
            return Response(404, headers={"X-Error-Code": "RevisionNotFound"})
        if action == "tree":
            return self.list_tree(request, self.commits[commit], path)
        content = self.commits[commit].get(path)
        if content is None:
            return Response(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        if cache:
            return build_range_response(request, content, {"ETag": f'"{compute_git_id(content)}"'})
        if len(content) <= MAX_GIT_FILE_SIZE:
            status, version = 307, compute_git_id(content)
            location = f"/api/resolve-cache/datasets/{dataset}/resolve/{commit}/{quote(path)}"
        else:
            status, version = 302, hashlib.sha256(content).hexdigest()
            signed_range = request.headers["Range"] if self.signs_range else None
            location = self.cdn.sign_url(content, signed_range)
        headers = {"Location": location, "X-Repo-Commit": commit, "X-Linked-Etag": f'"{version}"'}
        return Response(status, headers=headers)

    def list_tree(self, request, files, directory):
        prefix = directory + "/" if directory else ""
        is_recursive, entries = request.query.get("recursive") == "true", {}
        for path, content in files.items():
            if not path.startswith(prefix):
                continue
            child, separator, _ = path.removeprefix(prefix).partition("/")
            if separator:
                entries[prefix + child] = {"type": "directory", "oid": "0" * 40, "size": 0}
            if is_recursive or not separator:
                entries[path] = {"type": "file", "oid": compute_git_id(content)}
                entries[path]["size"] = len(content)
                if len(content) > MAX_GIT_FILE_SIZE:
                    entries[path]["lfs"] = {"oid": hashlib.sha256(content).hexdigest()}
        if not entries:
            return Response(404, headers={"X-Error-Code": "EntryNotFound"})
        start = int(request.query.get("cursor", 0))
        end, headers = start + self.page_size, {}
        if end < len(entries):
            url = self.link_origin + request.target.partition("?")[0]
            query = f"recursive={str(is_recursive).lower()}&cursor={end}"
            headers["Link"] = f'<{url}?{query}>; rel="next"'
        page = [{"path": path, **entries[path]} for path in sorted(entries)[start:end]]
        return Response(200, json.dumps(page).encode(), headers)
