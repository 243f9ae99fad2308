"""Small made-up clips, and the files that hold them."""

from itertools import product

import av
import cv2
import numpy as np


def moving_square(places, side=64, size=18):
    """Frames in [0, 1] of a bright square with its corner at each (x, y)."""
    square = np.zeros((side, side), np.float32)
    square[:size, :size] = 1
    square = np.roll(square, (1, 1), (0, 1))
    shifts = [np.array([[1, 0, x], [0, 1, y]], float) for x, y in places]
    return np.stack([cv2.warpAffine(square, shift, (side, side)) for shift in shifts])


def swinging(direction, seed=0, frames=20):
    """RGB frames of a square that swings to and fro over a texture."""
    rng = np.random.default_rng(seed)
    swing = 7 * np.sin(np.arange(frames) * rng.uniform(0.5, 0.7) + rng.uniform(0, 6))
    square = moving_square(rng.uniform(18, 26, 2) + np.outer(swing, direction))
    texture = cv2.resize(rng.random((12, 12)), (64, 64), interpolation=cv2.INTER_CUBIC).clip(0, 1)
    return np.repeat((90 * texture + 160 * square)[..., None], 3, axis=3)


def write_clip(path, frames, rate, codec="MJPG"):
    """As OpenCV writes it."""
    size = frames.shape[2], frames.shape[1]
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), rate, size)
    for frame in frames:
        writer.write(np.ascontiguousarray(frame.clip(0, 255).astype(np.uint8)[..., ::-1]))
    writer.release()


def film(path, frames, times=None, sound=0, **options):
    """H.264 at 25 frames a second, at these `times`, beside `sound` seconds of silence."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 25, options={"crf": "12"} | options)
        stream.height, stream.width = frames[0].shape[:2]
        if sound:
            track = file.add_stream("pcm_s16le", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "i2"), "s16", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux(track.encode(silence))
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "rgb24")
            frame.pts = number if times is None else round(25 * times[number])
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_clips(root, each=4):
    events = {"across": (1, 0), "upright": (0, 1)}
    for seed, (domain, event, n) in enumerate(product(("home", "web"), events, range(each))):
        (root / domain / event).mkdir(parents=True, exist_ok=True)
        frames = swinging(events[event], seed) * (0.4 if domain == "home" else 1)
        write_clip(root / domain / event / f"{n}.avi", frames, 10)
    return root
