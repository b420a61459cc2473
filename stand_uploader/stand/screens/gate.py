"""Access control: the stand itself and machines that know HTTP_SECRET get in, and each POST needs a CSRF token."""

import hmac
import ipaddress
import re
import secrets
import socket
from urllib.parse import quote, unquote_to_bytes, urlsplit

from flask import Response, abort, make_response, redirect, render_template, request
from werkzeug.wrappers import Response as AnyResponse

from stand_uploader.settings import Settings

COOKIE = "stand-uploader-secret"
COOKIE_LIFE_S = 400 * 86400  # the most that browsers allow
PAGES = re.compile(r"/(guest/?|photos|event|photo/[\w.-]+)?", re.ASCII)  # where unlocking may lead
SIGNS_OF_A_PROXY = ("forwarded", "x-forwarded-", "via", "x-real-ip", "true-client-ip", "cf-connecting-ip")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
    " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    # A booth program's page on another port may show a QR image. A page from elsewhere may not.
    "Cross-Origin-Resource-Policy": "same-site",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Gate:
    def __init__(self, settings: Settings) -> None:
        assert settings.http_listen
        self._secret = settings.http_secret
        self._listening_on = settings.http_listen[0].lower()
        machine = socket.gethostname().lower()
        self._names = {"localhost", self._listening_on, machine, f"{machine}.local"}
        self._token_key = secrets.token_bytes()

    def check(self) -> AnyResponse | None:
        """Runs before each request. None lets it through."""
        host = _host()
        # Stops DNS rebinding: another site could point its own name at the stand, and read the answers.
        if host not in self._names and not _address(host):
            abort(421, "Ask for the stand by its address or by its own name.")
        if request.method == "POST" and "secret" in request.form:
            return self._unlock(request.form["secret"])
        if (given := request.args.get("secret")) and PAGES.fullmatch(request.path):
            return self._unlock(given)
        bearer = request.authorization.token if request.authorization else None
        is_known = any(map(self._is_secret, filter(None, (given, bearer, request.cookies.get(COOKIE)))))
        if not (is_known or self.is_from_the_stand() or request.endpoint == "static"):
            return self._locked(was_wrong=False)
        if request.method == "POST" and request.endpoint and not self._has_token():
            abort(409, "That page was out of date, so nothing was changed. Go back, and try again.")
        return None

    def token_for(self, action: str) -> str:
        """The CSRF token for one action. Another site can send a POST, but cannot read a page to learn the token."""
        return hmac.new(self._token_key, unquote_to_bytes(action), "sha256").hexdigest()

    def is_from_the_stand(self) -> bool:
        """Not if a proxy on the stand passed the request on. By default nginx adds no header, but uses HTTP/1.0."""
        has_proxy_header = any(name.startswith(SIGNS_OF_A_PROXY) for name in request.headers.keys(lower=True))
        if has_proxy_header or request.environ["SERVER_PROTOCOL"] == "HTTP/1.0":
            return False
        return self._is_here(request.remote_addr or "") and self._is_here(_host())

    def _unlock(self, given: str) -> AnyResponse:
        """Sets the cookie, and redirects so that the secret leaves the address bar, where guests could read it."""
        if not (self._is_secret(given) or self.is_from_the_stand()):
            return self._locked(was_wrong=True)
        response = redirect(request.path if PAGES.fullmatch(request.path) else "/", 303)
        if self._is_secret(given):
            response.set_cookie(COOKIE, given.strip(), max_age=COOKIE_LIFE_S, httponly=True, samesite="Lax")
        return response

    def _locked(self, *, was_wrong: bool) -> Response:
        page = render_template("locked.html", has_secret=bool(self._secret), was_wrong=was_wrong)
        return make_response(page, 403)

    def _has_token(self) -> bool:
        return _are_equal(request.form.get("token", ""), self.token_for(quote(request.path)))

    def _is_secret(self, given: str) -> bool:
        return self._secret is not None and _are_equal(given.strip(), self._secret)

    def _is_here(self, host: str) -> bool:
        address = _address(host)
        return host in ("localhost", self._listening_on) or bool(address and address.is_loopback)


def add_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _are_equal(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def _host() -> str:
    try:
        return urlsplit(f"//{request.headers.get('Host', '')}").hostname or ""
    except ValueError:
        return ""


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
