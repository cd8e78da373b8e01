"""Double a video's frame rate with PyAV and vstrt: python pyav_example.py IN OUT [MODEL]

It writes the video alone. `vstrt convert` also keeps sound, subtitles and HDR's metadata.
"""

import itertools
import sys

import av

import vstrt

source_path, target_path = sys.argv[1:3]
model = sys.argv[3] if len(sys.argv) > 3 else "default"

with av.open(source_path) as source, av.open(target_path, "w") as target:
    video = source.streams.video[0]
    video.cctx.thread_type = "AUTO"
    stream = target.add_stream("libx264", video.guessed_rate * 2, options={"crf": "18"})
    encoder = stream.cctx
    encoder.thread_type = "AUTO"

    decoded = source.decode(video)
    first = next(decoded)
    if aspect := video.sample_aspect_ratio:  # Frames do not carry it. A phone's clip comes out upright.
        encoder.sample_aspect_ratio = 1 / aspect if first.rotation % 180 else aspect

    with vstrt.process(itertools.chain([first], decoded), rife=model, factor=2) as frames:
        for frame in frames:
            if not encoder.is_open:  # The first frame tells the size, format and colour of all.
                encoder.width, encoder.height, encoder.pix_fmt = frame.width, frame.height, frame.format.name
                encoder.colorspace, encoder.color_range = frame.colorspace, frame.color_range
                encoder.color_primaries, encoder.color_trc = frame.color_primaries, frame.color_trc
                encoder.chroma_sample_location = frame.chroma_location
                encoder.time_base = frame.time_base
            target.mux(stream.encode(frame))
    target.mux(stream.encode(None))
