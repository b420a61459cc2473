"""Forms keep what was typed and show what is wrong. The use cases do the checking."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from flask import flash
from flask_wtf import FlaskForm
from flask_wtf.csrf import generate_csrf
from markupsafe import Markup

from stand_uploader.errors import RefusedError, RetryableError, UploaderError, WrongInput

View = TypeVar("View", bound=Callable[..., object])


class Form(FlaskForm):  # type: ignore[misc]
    class Meta:
        csrf = False  # `login.require_own_form` checks every request, whether it has a Form or not

    problem: UploaderError | None = None

    @contextmanager
    def catching_faults(self) -> Iterator[None]:
        """What the block raises is shown in the form."""
        try:
            yield
        except WrongInput as wrong:
            for field, wanted in wrong.faults.items():
                self[field].errors = [f"This {wanted}."]
        except UploaderError as error:
            self.problem = error

    @property
    def status(self) -> int:
        if self.problem:
            return status_of(self.problem)
        return 422 if any(field.errors for field in self) else 200


def status_of(error: UploaderError) -> int:
    return 503 if isinstance(error, RetryableError | RefusedError) else 409


def csrf_field() -> Markup:
    return Markup('<input type="hidden" name="csrf_token" value="{}">').format(generate_csrf())


@contextmanager
def flashing_errors() -> Iterator[None]:
    """For a button with no form: the next page shows what the block raises."""
    try:
        yield
    except UploaderError as error:
        flash(f"{error} {error.hint}", "bad")


def takes_bytes(most: int) -> Callable[[View], View]:
    """Raises the limit on a request's size, for a user's request to this view."""

    def mark(view: View) -> View:
        view.most_bytes = most  # type: ignore[attr-defined]
        return view

    return mark
