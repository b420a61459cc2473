"""A venue's connection under real TCP: a rate, a round trip, a router's queue, and drops. It needs root.

The stand runs in one network namespace and the server's front in another. This program carries the packets between
their TUN devices, and the front passes each connection on to a port on loopback.
"""

import asyncio
import collections
import fcntl
import os
import random
import socket
import struct
import subprocess
import sys
import threading
from contextlib import suppress

STAND, SERVER, PORT = "192.0.2.2", "192.0.2.1", 9000  # addresses reserved for examples
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000
DROP_S = 3


class Venue:
    """Commands run `under` it reach the server at `url`. Without `bbr`, TCP is as on a kernel that lacks it."""

    url = f"http://{SERVER}:{PORT}"

    def __init__(self, target_port, *, mbit, rtt_s=0.1, queue_s=0.3, bbr=True, loss=0.0):
        self.bytes_per_s = mbit * 1e6 / 8
        self.carried = self.received = self.connections = self.drops = 0  # bytes are those of whole packets
        self._target_port, self._delay_s, self._queue_s, self._loss = target_port, rtt_s / 2, queue_s, loss
        self._is_down, self._busy_until, self._dice = False, 0.0, random.Random(0)
        self._ports, self._forgotten, self._fronts, self._backs = set(), set(), set(), set()
        self._stand_fds = _namespace(STAND, SERVER, "" if bbr else "congctl lock cubic")
        self._server_fds = _namespace(SERVER, STAND, "")
        self.under = ["nsenter", f"--net=/proc/{os.getpid()}/fd/{self._stand_fds[0]}"]
        self._loop, self._closing = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()
        for fd in (*self._stand_fds, *self._server_fds):
            os.close(fd)

    def drop(self, kind, seconds=DROP_S):
        """Nothing passes for a while. Then old connections go on ("blip"), are "reset", or stay "silent"."""
        self._loop.call_soon_threadsafe(self._drop, kind, seconds)

    def keep_dropping(self, kind, gaps_s):
        def wait():
            self._loop.call_later(next(gaps_s), drop)

        def drop():
            self._drop(kind, DROP_S)
            self._loop.call_later(DROP_S, wait)

        self._loop.call_soon_threadsafe(wait)

    def _drop(self, kind, seconds):
        self._is_down, self.drops = True, self.drops + 1
        self._loop.call_later(seconds, setattr, self, "_is_down", False)
        if kind == "silent":
            self._forgotten |= self._ports
        if kind == "reset":
            # This reset is lost in the drop. The next one answers whatever the stand sends afterwards.
            for front in self._fronts:
                with suppress(OSError):
                    front.get_extra_info("socket").setsockopt(
                        socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                    )
                front.transport.abort()
            self._backs.clear()  # the server is not told

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self):
        stand, server = self._stand_fds[1], self._server_fds[1]
        self._loop.add_reader(stand, self._upward, stand, _Wire(self._loop, server, self._passes))
        self._loop.add_reader(server, self._downward, server, _Wire(self._loop, stand, self._passes))
        listening = await asyncio.start_server(self._pass_on, sock=socket.socket(fileno=os.dup(self._server_fds[2])))
        await self._closing.wait()
        listening.close()

    def _passes(self):
        return not self._is_down

    def _upward(self, tun, wire):
        packet, now = os.read(tun, 2**11), self._loop.time()
        port = packet[20:22]
        if packet[33:34] == b"\x02":  # a SYN
            self._forgotten.discard(port)
            self._ports.add(port)
        is_lost = self._is_down or port in self._forgotten or self._dice.random() < self._loss
        if not is_lost and self._busy_until - now < self._queue_s:
            self._busy_until = max(self._busy_until, now) + len(packet) / self.bytes_per_s
            self.carried += len(packet)
            wire.send(packet, self._busy_until + self._delay_s)

    def _downward(self, tun, wire):
        packet = os.read(tun, 2**11)
        if not self._is_down and packet[22:24] not in self._forgotten:
            self.received += len(packet)
            wire.send(packet, self._loop.time() + self._delay_s)

    async def _pass_on(self, from_stand, front):
        self.connections += 1
        front.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, back = await asyncio.open_connection("127.0.0.1", self._target_port)
        self._fronts.add(front)
        self._backs.add(back)
        answers = asyncio.create_task(_copy(from_server, front))
        answers.add_done_callback(lambda _: front.close())
        with suppress(asyncio.CancelledError):
            await _copy(from_stand, back)
            if back not in self._backs:
                await self._closing.wait()
        self._fronts.discard(front)
        self._backs.discard(back)
        back.close()


class _Wire:
    """Delivers packets in order, each at its time."""

    def __init__(self, loop, tun, passes):
        self._loop, self._tun, self._passes, self._packets = loop, tun, passes, collections.deque()

    def send(self, packet, at):
        self._packets.append(packet)
        self._loop.call_at(at, self._deliver)

    def _deliver(self):
        packet = self._packets.popleft()
        if self._passes():
            os.write(self._tun, packet)


async def _copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()


def _namespace(address, peer, route_options):
    """Descriptors of a new namespace, its TUN device, and a socket that listens in it."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        argv = ["unshare", "--net", sys.executable, "-I", __file__, address, peer, route_options]
        subprocess.run(argv, stdin=theirs, check=True)
        return socket.recv_fds(ours, 1, 3)[1]


def _set_up(address, peer, route_options):
    tun = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(tun, TUNSETIFF, struct.pack("16sH22x", b"venue", IFF_TUN | IFF_NO_PI))
    with suppress(OSError), open("/proc/sys/net/ipv4/tcp_congestion_control", "w") as default:
        default.write("reno")  # like a stand's default it fills queues, and every namespace may have it
    commands = [
        "link set lo up",
        "link set venue addrgenmode none up",
        f"address add {address} dev venue",
        f"route add {peer} dev venue {route_options}",
    ]
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)
    listener = socket.create_server((address, PORT))
    fds = [os.open("/proc/self/ns/net", os.O_RDONLY), tun, listener.fileno()]
    socket.send_fds(socket.socket(fileno=0), [b"."], fds)


if __name__ == "__main__":
    _set_up(*sys.argv[1:])
