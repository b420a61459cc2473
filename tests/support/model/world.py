"""The office and the stands of a model run, each behind a proxy that notes what it sends and can cut it off."""

import threading
import time
from contextlib import ExitStack
from datetime import datetime
from urllib.parse import unquote, urlsplit

from tests.support.booth import Booth, started
from tests.support.clocks import wrong_clock
from tests.support.model.oracle import Oracle, Sent
from tests.support.office import Office
from tests.support.proxy import Proxy
from tests.support.stand import Stand
from tests.support.waiting import until

CLOCK_ERRORS_S = {"s1": 0, "s2": -7 * 86400}


def works(exchange):
    exchange.forward()


def name_in(exchange):
    return unquote(urlsplit(exchange.path).path).lstrip("/").partition("/")[2]


class Venue:
    """One stand and its connection. `fault` is what the connection now does to a request."""

    def __init__(self, stand, proxy, oracle, under):
        self.stand, self.proxy, self.booth, self._oracle = stand, proxy, Booth(stand, HEARTBEAT_S=2), oracle
        self.id, self.fault = stand.settings["STAND_ID"], works
        self.clock_error_s = CLOCK_ERRORS_S[self.id]
        self._under = [*(wrong_clock(f"{self.clock_error_s:+}") if self.clock_error_s else ()), *under]
        self.mend()

    @property
    def is_running(self):
        return bool(self.stand.process) and self.stand.process.poll() is None

    def start(self):
        self.booth.start(under=self._under)

    def mend(self):
        self.fault = works
        self.proxy.up(self._watch)

    def _watch(self, exchange):
        name, is_put = name_in(exchange), exchange.method == "PUT"
        event, _, rest = name.partition("/")
        own = [each for each in self._oracle.photos if each.stand_id == self.id and is_put]
        uploaded = next((each for each in own if rest in (f"full/{each.key}", f"low/{each.key}")), None)
        withdrawn = next((each for each in own if "/withdrawals/" in name and each.stem[-12:] in name), None)
        if uploaded:
            uploaded.sent[event] = _told_by(exchange.headers)

        def note(response):
            if response.status == 200 and uploaded:
                uploaded.stored_in.add(event)
            if response.status == 200 and withdrawn:
                withdrawn.is_withdrawal_stored = True

        self.fault(_Noted(exchange, note))


class _Noted:
    """An exchange whose answer from the server is noted, even if a fault then keeps it from the stand."""

    def __init__(self, exchange, note):
        self._exchange, self._note = exchange, note

    def __getattr__(self, name):
        return getattr(self._exchange, name)

    def forward(self, edit_answer=lambda _: None):
        self._exchange.forward(edit_answer=lambda response: (self._note(response), edit_answer(response)))


def _told_by(headers):
    def time_in(name):
        return (text := headers[f"x-amz-meta-{name}"]) and datetime.fromisoformat(text).timestamp()

    is_chosen = headers["x-amz-meta-chosen"] == "true"
    if (after := time_in("arrived-after")) is not None:
        return Sent(after, max(after, time.time() - 1), is_chosen)
    at = time_in("arrived-at") or time_in("taken-at")
    return Sent(at, at, is_chosen)


class World(ExitStack):
    def __init__(self, server, folder, rng, stands_under):
        super().__init__()
        self.server, self.folder, self.rng, self._stands_under = server, folder, rng, stands_under
        self.oracle, self.story, self.began_at = Oracle(), [], time.time()
        self.dies_after = None  # the next decision's command is killed once it has made this many more writes
        self.event_erased_at = 0
        self.pages_office = None  # that serves the links, once there are any

    def __enter__(self):
        super().__enter__()
        server, bucket = self.server, self.server.new_bucket()
        self.office = Office(self.folder / "office", server, bucket)
        self.office_proxy = self.enter_context(Proxy(server.port))
        self.office.configure(MINIO_ENDPOINT=self.office_proxy.url)
        self.venues = {}
        for stand_id in CLOCK_ERRORS_S:
            (root := self.folder / stand_id).mkdir()
            proxy = self.enter_context(Proxy(server.port))
            stand = Stand(root, server, bucket, STAND_ID=stand_id, MINIO_ENDPOINT=proxy.url, EVENT="last-week")
            self.venues[stand_id] = Venue(self.enter_context(stand), proxy, self.oracle, self._stands_under)
            self.callback(setattr, self.venues[stand_id], "fault", works)  # so that no request stays delayed
        return self

    def tell(self, what):
        self.story.append(f"{time.time() - self.began_at:6.1f} s  {what}")

    def any_of(self, things):
        return self.rng.choice(things) if (things := list(things)) else None

    def decide(self, *arguments):
        """Runs one of the office's commands, once. Returns whether its decision stands."""
        self.tell(" ".join(arguments))
        self.office_proxy.seen.clear()
        if self.dies_after is not None:
            writes, self.dies_after = self.dies_after, None
            return self._run_and_kill(arguments, writes)
        result = self.office.call(*arguments)
        assert result.returncode == 0 or self.office_proxy.puts("/decisions/"), result.stdout + result.stderr
        return True

    def _run_and_kill(self, arguments, writes):
        """The writes count from the decision's own, so with 0 the decision is never made."""
        made, one_at_a_time = [], threading.Lock()

        def kill_in_time(exchange):
            with one_at_a_time:
                if exchange.method not in ("GET", "HEAD") and (made or "/decisions/" in exchange.path):
                    if len(made) >= writes:
                        command.kill()
                        exchange.reset()
                    made.append(exchange)
                exchange.forward()

        self.office_proxy.set(kill_in_time)
        with started(self.office, *arguments) as command:
            said = command.communicate()[0]
        until(lambda: not self.office_proxy.in_flight)
        self.office_proxy.set(None)
        self.tell(f"  it ends with {command.returncode}, after {len(made)} writes")
        assert made or command.returncode <= 0, said
        return bool(made) or command.returncode == 0
