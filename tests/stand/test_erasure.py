"""Which of a stand's files an erasure deletes."""

import os
from dataclasses import replace

from stand_uploader.settings import Folder, Layout, PreviewSettings, Settings, Store
from stand_uploader.stand.storage import failure_files
from stand_uploader.stand.storage.erasure import delete_files
from stand_uploader.stand.storage.failure_files import Reason
from tests.support.office import photo_of
from tests.support.stand import files

ERASED, OTHER = b"erased photo", b"other photo!"


def test_only_files_with_those_bytes_go_and_none_in_a_kept_folder_or_behind_a_link(tmp_path):
    contents = {
        "inbox/processed/2025/any name": ERASED,
        "inbox/failed/refused.jpg": ERASED,
        "former-processed/a.jpg": ERASED,
        "state/set-aside/1/a.copy": ERASED + b'{"version": 99}',
    }
    spared = {
        "inbox/processed/same-size.jpg": OTHER,
        "former-processed/name-used-again.jpg": OTHER,
        "kept/processed/a.jpg": ERASED,
        "elsewhere/a.jpg": ERASED,
    }
    for name, data in (contents | spared).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    photo = replace(photo_of(ERASED), bucket="photos")
    failure_files.write(tmp_path / "inbox/failed/refused.jpg", Reason(name="refused.jpg", photo=photo))
    (tmp_path / "inbox/processed/link").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(tmp_path / "inbox/processed/pipe")
    settings = Settings(
        store=Store(endpoint="http://127.0.0.1:1", access_key="a", secret_key="b"),
        layout=Layout(),
        preview=PreviewSettings(),
        folders=(Folder(dir=tmp_path / "inbox"), Folder(dir=tmp_path / "kept", keep=True)),
        stand_id="s1",
        state_dir=tmp_path / "state",
    )

    recorded = [str(tmp_path / name) for name in contents | spared if name.startswith(("former", "kept"))]
    left = delete_files(settings, {photo.sha256: photo.size}, [*recorded, str(tmp_path / "gone.jpg")])
    assert left == [str(tmp_path / "kept/processed/a.jpg")]
    assert files(tmp_path) == spared | {"inbox/processed/pipe": None}
