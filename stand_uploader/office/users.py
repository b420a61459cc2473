"""Who may log in to the office. Users are decisions in the bucket, so every office has the same."""

import hashlib
import hmac
import re
import secrets
from typing import NamedTuple

from stand_uploader.errors import UploaderError, WrongInput
from stand_uploader.office import passwords
from stand_uploader.office.back_office import BackOffice
from stand_uploader.office.causes import OfficeCause
from stand_uploader.office.decisions import LoggedOut, PasswordSet, UserRemoved

NAME = re.compile(r"\w[\w.@+-]{0,63}")
LOGIN_DAYS = 30


class Login(NamedTuple):
    """What a browser holds, signed, while it is logged in."""

    name: str
    password_id: str  # of the decision that set the password, so that a new password ends the login
    id: str
    since: float


def names(office: BackOffice) -> list[str]:
    return sorted((user.name for _, user in _users(office).values()), key=str.casefold)


def set_password(office: BackOffice, name: str, password: str) -> bool:
    """Adds the user, or ends their logins. Returns whether the user is new. Raises WrongInput or UploaderError."""
    known = _users(office).get(check_name(name).casefold())
    office.decide(PasswordSet(known[1].name if known else name, passwords.hashed(password), is_new=not known))
    return not known


def add(office: BackOffice, name: str, password: str) -> None:
    """As `set_password`, but only for a new name."""
    if name.casefold() in _users(office):
        raise WrongInput({"name": "is already a user's"})
    set_password(office, name, password)


def remove(office: BackOffice, name: str) -> None:
    def removal() -> UserRemoved:
        if not (known := _users(office).get(name.casefold())):
            raise UploaderError(OfficeCause.NO_USER, f"There is no user called {name}.", "See `user list`.")
        return UserRemoved(known[1].name)

    office.decide(removal)


def check_name(name: str) -> str:
    """Raises WrongInput."""
    if not NAME.fullmatch(name):
        raise WrongInput({"name": "must be up to 64 letters, digits and . @ + - _ with no spaces"})
    return name


def log_in(office: BackOffice, name: str, password: str) -> Login | None:
    password_id, user = _users(office).get(name.strip().casefold(), ("", None))
    if passwords.is_right(user.password_hash if user else None, password) and user:
        return Login(user.name, password_id, secrets.token_hex(16), office.now())
    return None


def log_out(office: BackOffice, login: Login) -> None:
    """A copy of the browser's cookie stops working too."""
    office.decide(LoggedOut(login.id))


def is_valid(office: BackOffice, login: Login) -> bool:
    password_id, _ = _users(office).get(login.name.casefold(), (None, None))
    ended = (each.decision.what for each in office.index.decisions.of_kinds(LoggedOut))
    is_recent = office.now() - login.since < LOGIN_DAYS * 86400
    return password_id == login.password_id and is_recent and LoggedOut(login.id) not in ended


def signing_secret(office: BackOffice) -> bytes | None:
    """For logins. None until there has been a user.

    It takes both the bucket's first password hash, whose salt is random, and the office's access key. So neither
    a backup of the bucket nor a weak access key is enough to forge a login.
    """
    for recorded in office.index.decisions.of_kinds(PasswordSet):
        if isinstance(first := recorded.decision.what, PasswordSet):
            return hmac.digest(office.settings.store.secret_key.encode(), first.password_hash.encode(), hashlib.sha256)
    return None


def _users(office: BackOffice) -> dict[str, tuple[str, PasswordSet]]:
    """Each with its decision's id, by its name in small letters, since phones capitalise what is typed."""
    users = {}
    for decision_id, decision in office.index.decisions.of_kinds(PasswordSet, UserRemoved):
        match decision.what:
            case PasswordSet(name=name) as user:
                users[name.casefold()] = decision_id, user
            case UserRemoved(name=name):
                users.pop(name.casefold(), None)
    return users
