"""Forms keep what was typed and show what is wrong. The use cases do the checking."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask_wtf import FlaskForm
from flask_wtf.csrf import generate_csrf
from markupsafe import Markup

from stand_uploader.errors import RefusedError, RetryableError, UploaderError, WrongInput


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
