# Live interpolation in mpv. Copy this file to mpv's configuration folder, and add to mpv.conf:
#
#     vf=vapoursynth=file=~~/mpv.vpy:buffered-frames=8:concurrent-frames=4
#     hwdec=auto-copy
#
# mpv supplies video_in, container_fps and display_fps, and runs the script again at every seek.
import math
from fractions import Fraction

import vapoursynth as vs

ENGINE = None  # The default model; or a name such as "rife-4.26", or a path.
HIGHEST_FPS = 60.0  # Raise it if the GPU keeps up.

clip = video_in
# mpv gives the clip no rate, so the factor comes from the container's. Each frame's own duration keeps the sync.
factor = Fraction(2)
if container_fps > 0:
    # Each frame is shown for a whole number of refreshes. mpv's clip is too long for a factor far above 8.
    display = display_fps if display_fps > 0 else HIGHEST_FPS
    refreshes = math.ceil(0.99 * display / min(HIGHEST_FPS, 8 * container_fps))
    exact = Fraction(display / refreshes / container_fps)
    # As near as 59.94 is to 60, a simple factor keeps the source's own frames, and saves up to half of the work.
    simple = exact.limit_denominator(2)
    factor = simple if abs(simple / exact - 1) < 0.0011 else exact.limit_denominator(1000)
if factor > 1:
    clip = vs.core.vstrt.RIFE(
        clip,
        engine=ENGINE,
        factor_num=factor.numerator,
        factor_den=factor.denominator,
        scale=0.5 if clip.height > 1440 else 1.0,
    )
clip.set_output()
