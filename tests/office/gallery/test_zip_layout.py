import os
import subprocess
import zipfile
import zlib
from datetime import UTC

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stand_uploader.office.gallery.zip_layout import Member, ZipLayout
from tests.support.gallery import unzipped

UNPACKERS = pytest.mark.needs("unzip", "bsdtar", "7zz")
NOON = 1_750_507_200
ZEROS = bytes(2**22)


class Files:
    def __init__(self, contents, modified=NOON):
        self.contents, self.read_from = list(contents.values()), set()
        self.layout = ZipLayout([Member(name.encode(), len(data), modified) for name, data in contents.items()], UTC)

    def read(self, index, start, stop):
        self.read_from.add(index)
        return iter([self.contents[index][start:stop]])

    def crc(self, index):
        return zlib.crc32(self.contents[index])

    def zipped(self, start=0, stop=None):
        return b"".join(self.layout.stream(self, start, self.layout.size if stop is None else stop))


def run(*argv, **how):
    return subprocess.run(argv, check=True, capture_output=True, env=os.environ | {"LC_ALL": "C.UTF-8"}, **how).stdout


@given(st.lists(st.binary(max_size=40), max_size=5), st.sampled_from([0, NOON, 2**33 - 1]), st.data())
def test_any_range_is_that_part_of_the_whole(contents, modified, data):
    named = {f"{number} ü.jpg": each for number, each in enumerate(contents)}
    files = Files(named, modified)
    whole = files.zipped()
    assert len(whole) == files.layout.size and unzipped(whole) == named
    start = data.draw(st.integers(0, len(whole) - 1))
    stop = data.draw(st.integers(start + 1, len(whole)))
    assert files.zipped(start, stop) == whole[start:stop]


def test_a_range_reads_only_its_own_files():
    files = Files({f"{number}.jpg": bytes(1000) for number in range(100)})
    files.zipped(52_500, 53_500)
    assert files.read_from == {49, 50}


@UNPACKERS
def test_four_programs_unpack_any_name(tmp_path):
    contents = {"Mia ❤ Tom 写真.jpg": b"PK\7\x08" * 50, "empty.jpg": b"", "-x $(y) 'é'.mp4": os.urandom(70_000)}
    (path := tmp_path / "all.zip").write_bytes(Files(contents).zipped())
    for name, argv in {
        "unzip": ["unzip", "-q", path],
        "bsdtar": ["bsdtar", "-xf", path],
        "piped": ["bsdtar", "-xf", "-"],
        "7z": ["7zz", "x", path],
    }.items():
        (folder := tmp_path / name).mkdir()
        run(*argv, cwd=folder, input=path.read_bytes() if name == "piped" else b"")
        assert {each.name: each.read_bytes() for each in folder.iterdir()} == contents, name
    assert zipfile.ZipFile(path).infolist()[0].date_time == (2025, 6, 21, 12, 0, 0)


class Zeros:
    def __init__(self, sizes):
        self.sizes = sizes

    def read(self, index, start, stop):
        return (ZEROS[: stop - at] for at in range(start, stop, len(ZEROS)))

    def crc(self, index):
        crc = 0
        for chunk in self.read(index, 0, self.sizes[index]):
            crc = zlib.crc32(chunk, crc)
        return crc


def sparse_zip(path, sizes):
    layout = ZipLayout([Member(b"%d.mp4" % number, size, NOON) for number, size in enumerate(sizes)], UTC)
    with path.open("wb") as file:
        for chunk in layout.stream(Zeros(sizes), 0, layout.size):
            file.seek(len(chunk), os.SEEK_CUR) if chunk is ZEROS else file.write(chunk)
    assert path.stat().st_size == layout.size
    return path


@UNPACKERS
def test_files_beyond_4_gb_are_found(tmp_path, monkeypatch):
    """The slow test checks the large file's bytes too."""
    monkeypatch.setattr(Zeros, "crc", lambda self, index: zlib.crc32(bytes(self.sizes[index] % 100)))
    path = sparse_zip(tmp_path / "all.zip", sizes := [5, 2**32 + 4, 7])
    with zipfile.ZipFile(path) as archive:
        assert [each.file_size for each in archive.infolist()] == sizes and archive.read("2.mp4") == bytes(7)
    for argv in (["unzip", "-p", path], ["bsdtar", "-xOf", path], ["7zz", "x", "-so", path]):
        assert run(*argv, "2.mp4") == bytes(7)


@UNPACKERS
@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("sizes", [[5, 2**32 + 4, 7], [1] * 66_000], ids=["large", "many"])
def test_four_programs_check_every_byte_of_a_zip64(tmp_path, sizes):
    path = sparse_zip(tmp_path / "all.zip", sizes)
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None and len(archive.infolist()) == len(sizes)
    run("unzip", "-tq", path)
    assert b"WARNING" not in run("7zz", "t", path)
    assert int(run("bash", "-o", "pipefail", "-c", 'cat "$0" | bsdtar -xOf - | wc -c', path)) == sum(sizes)
