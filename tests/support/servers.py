"""The other real servers on loopback: Garage and SeaweedFS, and nginx and Caddy in front of any server."""

import json
import secrets
import shutil
import socket
import subprocess
from contextlib import contextmanager

import urllib3

from tests.support import programs
from tests.support.minio_server import S3
from tests.support.waiting import free_port, until

GARAGE_CONFIG = """
metadata_dir = "{folder}/meta"
data_dir = "{folder}/data"
db_engine = "sqlite"
replication_factor = 1
compression_level = "none"
rpc_bind_addr = "127.0.0.1:{rpc_port}"
rpc_public_addr = "127.0.0.1:{rpc_port}"
rpc_secret = "{secret}"
[s3_api]
s3_region = "us-east-1"
api_bind_addr = "127.0.0.1:{port}"
[s3_web]
bind_addr = "127.0.0.1:{web_port}"
root_domain = ".web.localhost"
[admin]
api_bind_addr = "127.0.0.1:{admin_port}"
admin_token = "{secret}"
"""
NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
  access_log off;
  client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path cgi; uwsgi_temp_path cgi; scgi_temp_path cgi;
  proxy_cache_path cache keys_zone=photos:1m;
  server {{
    listen 127.0.0.1:{port};
    client_max_body_size 0;
    location / {{
      proxy_pass {target};
      proxy_set_header Host $http_host;
      proxy_cache photos;
      {extra}
    }}
  }}
}}
"""


@contextmanager
def running(argv, folder, port):
    """The process, from when it listens on `port`."""
    with open(folder / "log", "ab") as log:
        process = subprocess.Popen(argv, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        until(listens, 120, (folder / "log").read_text)
        yield process
    finally:
        process.kill()
        process.wait()


class Garage(S3):
    def __init__(self):
        super().__init__(free_port(), None, None)
        self.web_port, self.admin_port, self.secret = free_port(), free_port(), secrets.token_hex(32)

    def call(self, endpoint, body=None, **query):
        """Garage's admin API."""
        url, headers = f"http://127.0.0.1:{self.admin_port}/v2/{endpoint}", {"Authorization": f"Bearer {self.secret}"}
        url += "".join(f"?{name}={value}" for name, value in query.items())
        response = urllib3.request("GET" if body is None else "POST", url, json=body, headers=headers, timeout=60)
        assert response.status == 200, response.data
        return response.json()

    def set_up(self):
        (node,) = self.call("GetClusterStatus")["nodes"]
        self.call("UpdateClusterLayout", {"roles": [{"id": node["id"], "zone": "a", "capacity": 10**9, "tags": []}]})
        self.call("ApplyClusterLayout", {"version": 1})
        key = self.call("CreateKey", {"name": "office", "allow": {"createBucket": True}})
        self.access_key, self.secret_key = key["accessKeyId"], key["secretAccessKey"]
        self.client = self.client_for(self.access_key, self.secret_key)

    def new_bucket(self, name=None):
        name = name or f"photos-{secrets.token_hex(4)}"
        self.call("CreateBucket", {"globalAlias": name})
        self._allow(name, self.access_key, "read", "write", "owner")
        return name

    def new_user(self, bucket, *permissions):
        """The settings for a key that may `read` or `write` the whole bucket. Garage knows nothing finer."""
        key = self.call("CreateKey", {"name": "stand"})
        self._allow(bucket, key["accessKeyId"], *permissions)
        return {"MINIO_ACCESS_KEY": key["accessKeyId"], "MINIO_SECRET_KEY": key["secretAccessKey"]}

    def update_bucket(self, bucket, **changes):
        self.call("UpdateBucket", changes, id=self._id(bucket))

    def _allow(self, bucket, access_key, *permissions):
        allowed = dict.fromkeys(permissions, True)
        self.call("AllowBucketKey", {"bucketId": self._id(bucket), "accessKeyId": access_key, "permissions": allowed})

    def _id(self, bucket):
        return self.call("GetBucketInfo", globalAlias=bucket)["id"]


@contextmanager
def garage(folder):
    server = Garage()
    (folder / "garage.toml").write_text(GARAGE_CONFIG.format(folder=folder, rpc_port=free_port(), **vars(server)))
    with running([*programs.command("garage"), "-c", "garage.toml", "server"], folder, server.admin_port):
        server.set_up()
        yield server


@contextmanager
def seaweedfs(folder, policies=None):
    """`policies` maps a name to a policy. Each gets a key, with the name as both its halves."""
    server, policies = S3(free_port(), "office", secrets.token_hex(8)), policies or {}
    office = {"name": "office", "credentials": [{"accessKey": "office", "secretKey": server.secret_key}]}
    stands = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": name}], "policyNames": [name]}
        for name in policies
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": [office | {"actions": ["Admin"]}, *stands]}))
    iam = {
        "sts": {"signingKey": secrets.token_hex(32), "issuer": "weed", "tokenDuration": "1h", "maxSessionLength": "1h"},
        "policy": {"defaultEffect": "Deny"},
        "policies": [{"name": name, "document": policy} for name, policy in policies.items()],
    }
    (folder / "iam.json").write_text(json.dumps(iam))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    argv = [*programs.command("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", *ports]
    argv += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=200", "-s3", "-s3.config=s3.json"]
    argv += [f"-s3.port={server.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
    argv += ["-s3.iam.config=iam.json"]
    with running(argv, folder, server.port):
        yield server


@contextmanager
def caching_nginx(folder, server, extra=""):
    """Its address. With `proxy_cache`, nginx asks the server with GET when it is asked with HEAD, as a CDN does."""
    port = free_port()
    folder.mkdir(exist_ok=True)
    (folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port, target=server.url, extra=extra))
    with running(["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def caddy(folder, caddyfile, names, behind, bucket="photos"):
    """`names` maps the Caddyfile's public names to ports on loopback, and `behind` its servers' ports.

    The sites speak plain http, so Caddy asks nobody for a certificate.
    """
    for name, port in names.items():
        caddyfile = caddyfile.replace(name, f"http://127.0.0.1:{port}")
    for documented, port in behind.items():
        caddyfile = caddyfile.replace(f":{documented}", f":{port}")
    on_loopback = "auto_https off\ndefault_bind 127.0.0.1"
    if "{$CERTIFICATES}" in caddyfile:
        caddyfile = caddyfile.replace("{$CERTIFICATES}", on_loopback)
    else:
        caddyfile = f"{{\nadmin off\n{on_loopback}\n}}\n{caddyfile}"
    folder.mkdir()
    (folder / "Caddyfile").write_text(caddyfile)
    shutil.copy(programs.ROOT / "server/bucket.caddy", folder)
    argv = ["env", f"XDG_CONFIG_HOME={folder}", f"XDG_DATA_HOME={folder}", f"MINIO_BUCKET={bucket}", "caddy", "run"]
    with running(argv, folder, min(names.values())):
        until(lambda: "serving initial configuration" in (folder / "log").read_text())
        yield


@contextmanager
def behind_our_caddy(folder, port, bucket):
    """The public port of the server at `port`, with the Caddyfile that scripts/install-server installs."""
    names = {"{$BUCKET_HOST}": (public := free_port()), "{$OFFICE_HOST}": free_port()}
    caddyfile = (programs.ROOT / "server/Caddyfile").read_text()
    with caddy(folder, caddyfile, names, {9000: port, 8760: free_port()}, bucket):
        yield public
