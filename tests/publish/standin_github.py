"""A stand-in for one repository on GitHub: its REST API, its releases' files and its Pages, on loopback.

It has the limits and refusals that GitHub documents for the calls that it knows.
"""

import hashlib
import itertools
import json
import re
import threading
from contextlib import contextmanager
from urllib.parse import parse_qs, quote, urlsplit

from tests.support.web_server import serving

REPOSITORY = "owner/project"
TOKEN = "token-of-the-stand-in"
NOT_FOUND = 404, {"message": "Not Found"}
FORBIDDEN = 403, {"message": "Resource not accessible by integration"}


def refused(message, **error):
    return 422, {"message": message, **({"errors": [error]} if error else {})}


class StandInGitHub:
    def __init__(self, server):
        self.url, self.api = server.url, f"{server.url}/api/repos/{REPOSITORY}"
        self.site = f"{server.url}/site"
        self.permissions = {"contents": "write", "pages": "write"}
        self.is_private = self.are_releases_immutable = self.does_the_build_fail = False
        self.has_digests, self.are_builds_instant = True, False
        self.kept_in_names = "A-Za-z0-9._+@-"
        self.page_size = 100
        self.pages = {"build_type": "legacy", "source": {"branch": "gh-pages", "path": "/"}}
        self.releases, self.assets, self.trees, self.commits, self.refs = [], [], {}, {}, {}
        self.served, self.build = {}, None
        self.calls = []
        self.before = lambda call: None
        """Gets each call to the API, such as `POST /releases`. What it returns replaces the answer."""
        self._ids, self._lock = itertools.count(1), threading.RLock()
        self.push("main", {"README": b"A project"})
        server.intercept = self._answer

    @property
    def variables(self):
        return {"GITHUB_API_URL": f"{self.url}/api", "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_TOKEN": TOKEN}

    @property
    def writes(self):
        return [call for call in self.calls if not call.startswith("GET")]

    def files(self, branch="gh-pages"):
        head = self.refs.get(f"heads/{branch}")
        return self.trees[self.commits[head]["tree"]] if head else {}

    def push(self, branch, files):
        tree = self._store(self.trees, self.files(branch) | files)
        parents = [self.refs[f"heads/{branch}"]] if f"heads/{branch}" in self.refs else []
        self.refs[f"heads/{branch}"] = self._store(self.commits, {"tree": tree, "parents": parents})

    def push_tag(self, name):
        self.refs[f"tags/{name}"] = self.refs["heads/main"]

    def add_release(self, tag, **details):
        number = next(self._ids)
        upload_url = f"{self.url}/uploads/releases/{number}/assets{{?name,label}}"
        release = {"id": number, "tag_name": tag, "draft": False, "upload_url": upload_url} | details
        release["immutable"] = self.are_releases_immutable and not release["draft"]
        self.releases.insert(0, release)
        return release

    def add_asset(self, release, name, content, state="uploaded"):
        self.assets.append(
            {"id": next(self._ids), "release": release, "name": name, "content": content, "state": state}
        )
        return self.assets[-1]

    def _store(self, objects, value):
        sha = f"{next(self._ids):040x}"
        objects[sha] = value
        return sha

    def _answer(self, request):
        area, _, path = request.plain_path[1:].partition("/")
        if area in ("api", "uploads"):
            status, body, *headers = self._call(request, f"/{path}".removeprefix(f"/repos/{REPOSITORY}"))
        else:
            status, body, *headers = self._serve(area, path)
        return request.reply(status, body if isinstance(body, bytes) else json.dumps(body).encode(), *headers)

    def _serve(self, area, path):
        if area == "site":
            content = self.served.get(path + "index.html" if path.endswith("/") else path)
            return (200, content, {"Content-Type": "text/html; charset=utf-8"}) if content else NOT_FOUND
        for asset in self.assets:
            if area == "blobs" and path == str(asset["id"]):
                return 200, asset["content"]
            is_public = not asset["release"]["draft"] and asset["state"] == "uploaded"
            if is_public and path == f"{asset['release']['tag_name']}/{asset['name']}":
                return 302, b"", {"Location": f"{self.url}/blobs/{asset['id']}"}
        return NOT_FOUND

    def _call(self, request, path):
        call = f"{request.command} {path}".rstrip()
        self.calls.append(call)
        if answer := self.before(call):
            return answer
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        access = self.permissions.get("pages" if path.startswith("/pages") else "contents")
        if access is None or (request.command != "GET" and access != "write"):
            return FORBIDDEN
        request.query = {name: value for name, [value] in parse_qs(urlsplit(request.path).query).items()}
        if request.headers.get("Content-Type") == "application/json":
            request.json = json.loads(request.body)
        routes = {
            "GET": lambda _: (200, {"url": self.api, "private": self.is_private}),
            "GET /git/ref/(.+)": self._get_ref,
            "GET /git/commits/(.+)": lambda _, sha: (200, {"tree": {"sha": self.commits[sha]["tree"]}}),
            "GET /contents/(.+)": self._get_contents,
            "POST /git/trees": self._create_tree,
            "POST /git/commits": lambda asked: (201, {"sha": self._store(self.commits, asked.json)}),
            "POST /git/refs": self._create_ref,
            "PATCH /git/refs/(.+)": self._update_ref,
            "GET /releases": lambda asked: self._one_page(asked, self.releases),
            "GET /releases/tags/(.+)": self._get_published,
            r"GET /releases/(\d+)": lambda _, number: (200, self._release(number)),
            "POST /releases": lambda asked: (201, self.add_release(asked.json["tag_name"], **asked.json)),
            r"PATCH /releases/(\d+)": self._update_release,
            r"GET /releases/(\d+)/assets": self._list_assets,
            r"POST /releases/(\d+)/assets": self._upload,
            r"GET /releases/assets/(\d+)": lambda _, number: (302, b"", {"Location": f"/blobs/{number}"}),
            r"DELETE /releases/assets/(\d+)": self._delete_asset,
            "GET /pages": lambda _: (
                (200, {"html_url": f"{self.site}/"} | self.pages) if self.pages else NOT_FOUND
            ),
            "POST /pages": self._turn_pages_on,
            "POST /pages/builds": self._request_build,
            "GET /pages/builds/latest": self._latest_build,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, call):
                with self._lock:
                    return route(request, *found.groups())
        return NOT_FOUND

    def _one_page(self, request, items):
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        page = int(request.query.get("page", 1))
        link = f'<{self.url}{request.plain_path}?per_page={size}&page={page + 1}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], {"Link": link} if items[page * size :] else {}

    def _get_ref(self, _, ref):
        return (200, {"object": {"sha": self.refs[ref]}}) if ref in self.refs else NOT_FOUND

    def _get_contents(self, request, path):
        files = self.trees[self.commits[request.query["ref"]]["tree"]]
        if path in files:
            return (200, files[path]) if "raw" in request.headers["Accept"] else (200, {"type": "file"})
        below = [
            name.removeprefix(f"{path}/").partition("/") for name in files if name.startswith(f"{path}/")
        ]
        entries = {name: "dir" if slash else "file" for name, slash, _ in below}
        return (200, [{"name": name, "type": kind} for name, kind in entries.items()]) if below else NOT_FOUND

    def _create_tree(self, request):
        files = {entry["path"]: entry["content"].encode() for entry in request.json["tree"]}
        if any({"", "."} & set(path.split("/")) for path in files):
            return refused("tree.path contains a malformed path component")
        return 201, {
            "sha": self._store(self.trees, self.trees.get(request.json.get("base_tree"), {}) | files)
        }

    def _create_ref(self, request):
        ref = request.json["ref"].removeprefix("refs/")
        if ref in self.refs:
            return refused("Reference already exists")
        self.refs[ref] = request.json["sha"]
        return 201, {}

    def _update_ref(self, request, ref):
        sha = request.json["sha"]
        if not request.json.get("force") and self.refs[ref] not in [sha, *self.commits[sha]["parents"]]:
            return refused("Update is not a fast forward")
        self.refs[ref] = sha
        return 200, {}

    def _release(self, number):
        return next(release for release in self.releases if release["id"] == int(number))

    def _get_published(self, _, tag):
        for release in self.releases:
            if release["tag_name"] == tag and not release["draft"]:
                return 200, release
        return NOT_FOUND

    def _update_release(self, request, number):
        release = self._release(number)
        if self._get_published(request, release["tag_name"])[1].get("id", release["id"]) != release["id"]:
            return refused("Validation Failed", resource="Release", code="already_exists", field="tag_name")
        release.update(request.json)
        if not release["draft"]:
            release["immutable"] = self.are_releases_immutable
            target = self.refs[f"heads/{release.get('target_commitish', 'main')}"]
            self.refs.setdefault(f"tags/{release['tag_name']}", target)
        return 200, release

    def _described(self, asset):
        release = asset["release"]
        tag = "untagged-0123456789abcdef" if release["draft"] else release["tag_name"]
        digest = f"sha256:{hashlib.sha256(asset['content']).hexdigest()}"
        return {
            "name": asset["name"],
            "state": asset["state"],
            "size": len(asset["content"]),
            "digest": digest if self.has_digests else None,
            "url": f"{self.api}/releases/assets/{asset['id']}",
            "browser_download_url": f"{self.url}/download/{quote(tag)}/{quote(asset['name'])}",
        }

    def _assets_of(self, number):
        return [asset for asset in self.assets if asset["release"]["id"] == int(number)]

    def _list_assets(self, request, number):
        return self._one_page(request, [self._described(asset) for asset in self._assets_of(number)])

    def _upload(self, request, number):
        name = re.sub(f"[^{self.kept_in_names}]+", ".", request.query["name"]).strip(".")
        taken = [asset["name"] for asset in self._assets_of(number)]
        if not request.plain_path.startswith("/uploads/"):
            return NOT_FOUND
        if self._release(number)["immutable"]:
            return refused("Cannot upload assets to an immutable release.")
        if name in taken:
            return refused("Validation Failed", resource="ReleaseAsset", code="already_exists", field="name")
        if len(taken) >= 1000 or not 0 < len(request.body) < 2**31:
            return refused("Validation Failed", resource="ReleaseAsset", code="custom", field="size")
        return 201, self._described(self.add_asset(self._release(number), name, request.body))

    def _delete_asset(self, _, number):
        [asset] = [asset for asset in self.assets if asset["id"] == int(number)]
        if asset["release"]["immutable"]:
            return refused("Cannot delete asset from an immutable release")
        self.assets.remove(asset)
        return 204, b""

    def _turn_pages_on(self, request):
        if "administration" not in self.permissions:
            return FORBIDDEN
        if not self.files(request.json["source"]["branch"]):
            return refused("The branch must exist before GitHub Pages can be built.")
        self.pages = request.json
        return 201, self.pages

    def _request_build(self, _):
        """Only this starts a build, as for the commits of a workflow's own token."""
        self.build = {"status": "queued", "error": {"message": None}}
        if self.are_builds_instant:
            self._finish_build()
        return 201, self.build

    def _latest_build(self, _):
        """The build moves on each time that someone asks."""
        if self.build["status"] == "queued":
            self.build["status"] = "building"
        elif self.does_the_build_fail:
            self.build = {"status": "errored", "error": {"message": "Page build failed."}}
        else:
            self._finish_build()
        return 200, self.build

    def _finish_build(self):
        source = self.pages["source"]
        root = f"{source['path']}/".lstrip("/")
        files = self.files(source["branch"]).items()
        self.served = {path.removeprefix(root): content for path, content in files if path.startswith(root)}
        self.build["status"] = "built"


@contextmanager
def standing_in_for_github(folder):
    with serving(folder) as server:
        yield StandInGitHub(server)
