"""Sound files. Tracks count from 1, and full scale is 1."""

import re
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import PIECE_VALUES, Channel, Raster, Stored
from crankwise.trainer.readers.damage import stored_in
from crankwise.trainer.readers.limits import MAX_VALUES_AT_ONCE, check_size
from crankwise.trainer.readers.recording import Recording
from crankwise.trainer.readers.spool import Spool

# A WAV that was written as a stream states at least this size, for want of the true one.
STREAMED_BYTES = 0x7FFF0000
# Encoders pad and trim by less than this.
PADDING_S = 0.25
ID3_HEADER_BYTES = 10
# The tag that counts an MP3's frames lies within its first frame.
MP3_FRAME_BYTES = 1441


def _recording(path: Path, tracks: Iterable[Stored], rate_hz: float) -> Recording:
    raster = Raster(1 / rate_hz)
    channels = [Channel(str(number), track, axis=raster) for number, track in enumerate(tracks, 1)]
    return Recording(path, channels, sound=True)


def read_sound(path: Path, options: ReadOptions) -> Recording:
    import soundfile

    info = soundfile.info(path, verbose=True)
    # libsndfile reads what there is, and mentions the rest only in its log.
    short = re.search(r"(?:data|SSND) +: (\d+) \(should be (\d+)\)", info.extra_info)
    if short and int(short[2]) < int(short[1]) < STREAMED_BYTES:
        raise ValueError(
            f"it holds {short[2]} of the {short[1]} bytes of sound that its header states"
        )
    check_size(path, info.frames * info.channels, info.channels)

    @lru_cache(maxsize=1)  # the other tracks are most often asked for next
    def frames(start: int, stop: int) -> np.ndarray:
        return soundfile.read(path, start=start, stop=stop, always_2d=True)[0]

    def track(index: int, rows: slice) -> np.ndarray:
        return frames(rows.start, rows.stop)[:, index]

    tracks = [stored_in(path, (info.frames,), partial(track, i)) for i in range(info.channels)]
    return _recording(path, tracks, info.samplerate)


def _mp3_counts_its_frames(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(ID3_HEADER_BYTES)
        tag_bytes = 0
        if header.startswith(b"ID3"):
            for seven_bits in header[-4:]:
                tag_bytes = tag_bytes << 7 | seven_bits
        file.seek(ID3_HEADER_BYTES + tag_bytes)
        return bool(re.search(rb"Xing|Info|VBRI", file.read(MP3_FRAME_BYTES)))


def _stated_samples(path: Path, container: Any, stream: Any) -> int:
    """0 where the file has no header, so that FFmpeg's length is a guess from the bit rate."""
    kind = container.format.name
    if kind in ("aac", "ac3") or (kind == "mp3" and not _mp3_counts_its_frames(path)):
        return 0
    return int((stream.duration or 0) * (stream.time_base or 0) * stream.rate)


def _decoded(path: Path, container: Any, stream: Any) -> Spool:
    import av

    # Interleaved, since some versions of av crash on a frame of eight planes.
    as_floats = av.AudioResampler("flt")
    spool = Spool(np.float32)
    parts: list[np.ndarray] = []
    waiting_values = 0
    for frame in container.decode(stream):
        for part in as_floats.resample(frame):
            parts.append(part.to_ndarray().reshape(-1, stream.channels).T)
        waiting_values += frame.samples * stream.channels
        if waiting_values >= PIECE_VALUES:
            spool.append(np.hstack(parts))
            check_size(path, spool.length * stream.channels, stream.channels, MAX_VALUES_AT_ONCE)
            parts = []
            waiting_values = 0
    if parts:
        spool.append(np.hstack(parts))
    return spool


def read_compressed_audio(path: Path, options: ReadOptions) -> Recording:
    import av

    # Given the name, FFmpeg would take what comes before a colon for a protocol.
    with path.open("rb") as file, av.open(file, "r") as container:
        if not container.streams.audio:
            raise ValueError("it has no sound track")
        stream = container.streams.audio[0]
        stated = _stated_samples(path, container, stream)
        check_size(path, stated * stream.channels, stream.channels, MAX_VALUES_AT_ONCE)
        spool = _decoded(path, container, stream)
        if spool.length < stated - PADDING_S * stream.rate:
            raise ValueError(
                f"it holds {spool.length} of the {stated} samples that its header states"
            )
        return _recording(path, map(spool.column, range(stream.channels)), stream.rate)
