"""The words that guests read, on the phone and on the stand's screen, in each language."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from stand_uploader.errors import Cause, UploaderError
from stand_uploader.text import printable

BUILT_IN = Path(__file__).with_name("languages")
FALLBACK = "en"
MAX_BYTES = 2**16

Words = dict[str, str]
Catalogue = dict[str, Words]  # by part, such as "phone", "screen" and the contact "sheet"


class CatalogueCause(Cause):
    BAD_CATALOGUE = "bad-catalogue"


class Catalogues(NamedTuple):
    by_language: dict[str, Catalogue]

    def language(self, wanted: str | None) -> str:
        """The nearest language that has a catalogue: `de-AT`, else `de`, else English."""
        return self._nearest_first(wanted)[0]

    def words(self, wanted: str | None, part: str = "screen") -> Words:
        """A more general language fills any gaps."""
        words: Words = {}
        for language in reversed(self._nearest_first(wanted)):
            words |= self.by_language[language].get(part, {})
        return words

    def for_phone(self) -> dict[str, Words]:
        return {language: parts["phone"] for language, parts in self.by_language.items() if parts.get("phone")}

    def _nearest_first(self, wanted: str | None) -> list[str]:
        tag = _normal(wanted or FALLBACK)
        return [each for each in (tag, tag.partition("-")[0], FALLBACK) if each in self.by_language]


def load(added: Path | None = None) -> Catalogues:
    """The built-in catalogues, with the `LANGUAGE.json` files in `added` laid over them. Raises UploaderError."""
    by_language = {path.stem: json.loads(path.read_bytes()) for path in sorted(BUILT_IN.glob("*.json"))}
    english = {part: dict(words) for part, words in by_language[FALLBACK].items()}
    for path in _files(added) if added else ():
        catalogue = by_language.setdefault(_normal(path.stem), {})
        for part, words in _read(path, english).items():
            catalogue.setdefault(part, {}).update(words)
    return Catalogues(by_language)


def _normal(tag: str) -> str:
    return tag.lower().replace("_", "-")


def _files(folder: Path) -> Iterable[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.suffix.lower() == ".json" and path.name[0] != ".")
    except OSError as error:
        raise _bad(folder, error.strerror or str(error)) from error


def _read(path: Path, english: Catalogue) -> Catalogue:
    if not re.fullmatch(r"[a-z]{2,3}(-[a-z0-9]{2,8})*", _normal(path.stem)):
        raise _bad(path, "its name must be a language tag, such as it.json or pt-BR.json")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise _bad(path, f"it is larger than {MAX_BYTES // 1024} kB")
        catalogue = json.loads(path.read_bytes())
    except OSError as error:
        raise _bad(path, error.strerror or str(error)) from error
    except (ValueError, RecursionError) as error:
        raise _bad(path, f"it is not JSON in UTF-8 ({error})") from error
    if not isinstance(catalogue, dict):
        raise _bad(path, 'it must be an object with the parts "phone" and "screen"')
    for part, words in catalogue.items():
        if part not in english or not isinstance(words, dict):
            raise _bad(path, f'"{part}" is not a part; the parts are the objects {", ".join(english)}')
        for name, text in words.items():
            if name not in english[part]:
                raise _bad(path, f'"{part}" has no text called "{name}"')
            if not isinstance(text, str) or not text.strip():
                raise _bad(path, f'"{name}" must be a text')
            if unknown := _placeholders(text) - _placeholders(english[part][name]):
                raise _bad(path, f'"{name}" cannot use {min(unknown)}')
    return catalogue


def _placeholders(text: str) -> set[str]:
    return set(re.findall(r"\{[^{}]*\}|[{}]", text))


def _bad(path: Path, why: str) -> UploaderError:
    return UploaderError(
        CatalogueCause.BAD_CATALOGUE,
        printable(f"{path} cannot be used for guests' languages: {why}."),
        f"Correct it, or correct GUEST_LANGUAGES_DIR. {BUILT_IN / 'en.json'} is the model.",
    )
