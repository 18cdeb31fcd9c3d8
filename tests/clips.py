"""Small clips, and their files."""

import numpy as np
from PIL import Image


def sliding(frames, start=0, colour=(255, 255, 255)):
    """uint8 (frames, 16, 32, 3) in which a bar, eight rows high, is at column `start` + the frame's number."""
    clip = np.zeros((frames, 16, 32, 3), np.uint8)
    for frame in range(frames):
        clip[frame, :8, (start + frame) % 32] = colour
    return clip


def write_gif(path, clip):
    first, *rest = map(Image.fromarray, clip)
    first.save(path, save_all=True, append_images=rest, duration=100)


def write_video(path, clip, codec="mpeg4", rotation=0):
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, width=clip.shape[2], height=clip.shape[1])
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in [*map(av.VideoFrame.from_ndarray, clip), None]:
            container.mux(stream.encode(frame))
