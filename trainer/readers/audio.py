"""Sound files. Channels count from 1, and full scale is 1."""

import re
from pathlib import Path

import numpy as np

from crankwise.trainer.config.reading import ReadOptions
from crankwise.trainer.readers.channel import Channel, Raster
from crankwise.trainer.readers.limits import check_size
from crankwise.trainer.readers.recording import Recording


def _recording(path: Path, tracks: np.ndarray, rate: float) -> Recording:
    channels = [Channel(str(n), track, axis=Raster(1 / rate)) for n, track in enumerate(tracks, 1)]
    return Recording(path, channels, sound=True)


def read_sound(path: Path, options: ReadOptions) -> Recording:
    import soundfile

    with soundfile.SoundFile(path) as file:
        # libsndfile reads what there is, and mentions the rest only in its log. Streams state the largest size.
        short = re.search(r"data +: (\d+) \(should be (\d+)\)", file.extra_info)
        if short and int(short[2]) < int(short[1]) < 0x7FFF0000:
            raise ValueError(
                f"it holds {short[2]} of the {short[1]} bytes of sound that its header states"
            )
        check_size(path, file.frames * file.channels, file.channels)
        return _recording(path, file.read(always_2d=True).T, file.samplerate)


def read_compressed_audio(path: Path, options: ReadOptions) -> Recording:
    import av

    # By its name, FFmpeg would take what comes before a colon for a protocol.
    with path.open("rb") as file, av.open(file, "r") as container:
        if not container.streams.audio:
            raise ValueError("it has no sound track")
        stream, planar = container.streams.audio[0], av.AudioResampler("fltp")
        stated = int((stream.duration or 0) * (stream.time_base or 0) * stream.rate)
        stated *= (
            container.format.name != "aac"
        )  # which has no header, so that its length is a guess
        check_size(path, stated * stream.channels, stream.channels)
        parts, values = [], 0
        for frame in container.decode(stream):
            parts += [part.to_ndarray() for part in planar.resample(frame)]
            check_size(path, values := values + frame.samples * stream.channels, stream.channels)
        tracks = np.hstack(parts)
        if tracks.shape[1] < stated - stream.rate // 4:
            raise ValueError(
                f"it holds {tracks.shape[1]} of the {stated} samples that its header states"
            )
        return _recording(path, tracks, stream.rate)
