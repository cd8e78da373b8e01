import numpy as np
from evaluation import drawings, scenes


def eventful(wide):
    """16 frames in bars, with a faint logo. Text appears and changes over a pan, which stops; then it changes again.

    In one corner a drawing moves on fours.
    """
    shot = scenes.pan(wide, 24, 8)[:10]
    shot[1] = shot[0]
    texts = [""] * 4 + [scenes.FIRST] * 5 + [scenes.SECOND] * 4 + [scenes.FIRST] * 3
    frames = np.array([scenes.over(shot[min(n, 9)], scenes.subtitle(text, shot[0])) for n, text in enumerate(texts)])
    frames[:, 28:48, 60:100] = 60 + 90 * (np.arange(40)[:, None] // 4 % 2)
    frames[:, 10:60, 150:200] = [drawings.face(3, 1)(n // 4 * 2)[20:70, 20:70] for n in range(16)]
    frames[:, :9] = frames[:, -14:] = frames[:, :, :26] = 0
    return frames
