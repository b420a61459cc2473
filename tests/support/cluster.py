"""A distributed MinIO on loopback, behind the load balancer that gives the stands one address."""

import itertools
import os
import secrets
import socket
import socketserver
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager, suppress

from tests.support import minio_binary
from tests.support.minio_server import S3, MinioServer
from tests.support.waiting import free_port

# In a container, MinIO wants its peers at another address than 127.0.0.1. This one is reserved for examples.
PEER_ADDRESS = "192.0.2.1"
INSIDE = "IN_PRIVATE_NETWORK"


def enter_private_network():
    """Starts this program afresh in a network whose only device is loopback, which also gets PEER_ADDRESS."""
    if INSIDE in os.environ:
        return
    minio_binary.command()  # fetched while there is a network
    subprocess.run([minio_binary.ROOT / "scripts/lib/need", "ip:iproute2", "unshare:util-linux"], check=True)
    set_up = f'ip link set lo up && ip address add {PEER_ADDRESS}/32 dev lo && exec "$@"'
    unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
    argv = [*unshare, "sh", "-c", set_up, "sh", sys.executable, *sys.orig_argv[1:]]
    os.execvpe(argv[0], argv, os.environ | {INSIDE: "yes"})


class Balancer(socketserver.ThreadingTCPServer):
    """Gives each new connection to the next node that accepts it. A node's connections die with it."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, ports):
        super().__init__(("127.0.0.1", free_port()), None)
        self.port, self._ports, self._turns = self.server_address[1], ports, itertools.count()

    def finish_request(self, client, _address):
        turn = next(self._turns) % len(self._ports)
        for port in self._ports[turn:] + self._ports[:turn]:
            with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)) as node:
                threading.Thread(target=_pour, args=(client, node), daemon=True).start()
                _pour(node, client)
                return


def _pour(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(2**16):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


@contextmanager
def cluster(folder, size=4):
    """Gives the balancer's S3 and the nodes, which have one drive each."""
    assert INSIDE in os.environ, "The nodes listen on every address, so call enter_private_network() first."
    ports, secret_key = [free_port() for _ in range(size)], secrets.token_hex(8)
    drives = [f"http://{PEER_ADDRESS}:{port}{folder}/{port}/data" for port in ports]
    env = {"MINIO_CI_CD": "on"}  # its setting for test clusters, whose drives share the system's disk
    nodes = [
        MinioServer(
            folder / str(port), port=port, drives=[f"--address=:{port}", *drives], secret_key=secret_key, env=env
        )
        for port in ports
    ]
    with ExitStack() as stack:
        for node in nodes:
            node.launch()
            stack.callback(node.kill)
        for node in nodes:
            node.wait_until_ready()
        balancer = stack.enter_context(Balancer(ports))
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        stack.callback(balancer.shutdown)
        yield S3(balancer.port, nodes[0].access_key, secret_key), nodes
