"""A real MinIO on loopback."""

import fcntl
import json
import os
import secrets
import subprocess
from typing import NamedTuple

import urllib3
from minio import Minio, MinioAdmin
from minio.credentials import StaticProvider

from tests.support import minio_binary
from tests.support.waiting import free_port, until


class Stored(NamedTuple):
    data: bytes
    headers: dict


class S3:
    """Reads any S3 server back through the plain SDK, independently of the product's own client."""

    def __init__(self, port, access_key, secret_key, ca_file=None):
        self.port, self.access_key, self.secret_key, self.ca_file = port, access_key, secret_key, ca_file
        self.url = f"{'https' if ca_file else 'http'}://127.0.0.1:{port}"
        self.pool = urllib3.PoolManager(ca_certs=ca_file and str(ca_file), timeout=120, maxsize=8)
        self.client = self.client_for(access_key, secret_key)

    def client_for(self, access_key, secret_key):
        address, secure = f"127.0.0.1:{self.port}", bool(self.ca_file)
        return Minio(address, access_key, secret_key, secure=secure, region="us-east-1", http_client=self.pool)

    def new_bucket(self, name=None):
        name = name or f"photos-{secrets.token_hex(4)}"
        self.client.make_bucket(name)
        return name

    def names(self, bucket, prefix=""):
        return sorted(each.object_name for each in self.client.list_objects(bucket, prefix, recursive=True))

    def get(self, bucket, name):
        with self.client.get_object(bucket, name) as response:
            return Stored(response.read(), response.headers)


class MinioServer(S3):
    """`authority` is a trustme CA, for https. `drives` and `port` make it one node of several."""

    def __init__(self, folder, *, port=None, console_port=None, authority=None, drives=None, secret_key=None, env=None):
        self.folder, self._drives, self._env, self.process = folder, drives or [folder / "data"], env or {}, None
        (folder / "certs").mkdir(parents=True, exist_ok=True)
        if authority:
            certificate = authority.issue_cert("127.0.0.1")
            certificate.private_key_pem.write_to_path(folder / "certs/private.key")
            certificate.cert_chain_pems[0].write_to_path(folder / "certs/public.crt")
            authority.cert_pem.write_to_path(folder / "ca.pem")
        super().__init__(
            port or free_port(), "admin", secret_key or secrets.token_hex(8), authority and folder / "ca.pem"
        )
        self.console_port = free_port(console_port)
        self.console_url = f"http://127.0.0.1:{self.console_port}"
        self.admin = MinioAdmin(
            endpoint=f"127.0.0.1:{self.port}",
            credentials=StaticProvider(self.access_key, self.secret_key),
            secure=bool(authority),
            http_client=self.pool,
        )

    def __enter__(self):
        self.launch()
        try:
            self.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def launch(self):
        env = {name: value for name, value in os.environ.items() if not name.startswith("MINIO_")}
        env |= {"MINIO_ROOT_USER": self.access_key, "MINIO_ROOT_PASSWORD": self.secret_key, "MINIO_UPDATE": "off"}
        addresses = ["--address", f"127.0.0.1:{self.port}", "--console-address", f"127.0.0.1:{self.console_port}"]
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                [*minio_binary.command(), "server", *addresses, "--certs-dir", self.folder / "certs", *self._drives],
                env=env | self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,  # a Ctrl-C reaches the service first, which needs the server to drain
            )

    def wait_until_ready(self):
        def is_ready():
            assert not self.process or self.process.poll() is None, (self.folder / "log").read_text()
            try:
                return self.pool.request("GET", f"{self.url}/minio/health/cluster", retries=False).status == 200
            except urllib3.exceptions.HTTPError:
                return False

        until(is_ready, 120, (self.folder / "log").read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def new_user(self, bucket, *actions):
        """The settings for a key that may do only `actions` in `bucket`."""
        name, secret = f"user-{secrets.token_hex(4)}", secrets.token_hex(12)
        self.admin.user_add(name, secret)
        self.allow_only(name, bucket, *actions)
        self.admin.policy_set(name, user=name)
        return {"MINIO_ACCESS_KEY": name, "MINIO_SECRET_KEY": secret}

    def put_only_user(self):
        """The settings for a key that may write to any bucket and do nothing else. Tests must not change it."""
        return self.made_once("put-only", lambda: self.new_user("*", "s3:PutObject"))

    def made_once(self, name, make):
        """For all parallel workers, since a new key costs an emulated MinIO seconds. `make` returns plain data."""
        with open(self.folder / f"{name}.once", "a+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if not file.seek(0, os.SEEK_END):
                json.dump(make(), file)
            file.seek(0)
            return json.load(file)

    def allow_only(self, user, bucket, *actions):
        """Much cheaper than another `new_user`, whose request MinIO has to decrypt."""
        statement = {"Effect": "Allow", "Action": list(actions), "Resource": [f"arn:aws:s3:::{bucket}/*"]}
        policy = self.folder / f"{user}.json"  # a test may edit it, and add it again
        policy.write_text(json.dumps({"Version": "2012-10-17", "Statement": [statement]}))
        self.admin.policy_add(user, str(policy))
