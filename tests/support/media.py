"""Video containers around any bytes: true in structure, with nothing to play."""


def box(kind, payload):
    return (len(payload) + 8).to_bytes(4) + kind + payload


def mp4(frames):
    return box(b"ftyp", b"isom\0\0\0\0isom") + box(b"mdat", frames) + box(b"moov", b"index")


def avi(frames):
    return b"RIFF" + (len(frames) + 4).to_bytes(4, "little") + b"AVI " + frames


def mkv(frames):
    return b"\x1aE\xdf\xa3\x8bB\x82\x88matroska\x18S\x80g\x01" + len(frames).to_bytes(7) + frames


VIDEOS = {"mp4": mp4, "mov": mp4, "avi": avi, "mkv": mkv}
