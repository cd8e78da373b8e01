"""The shipped mpv script under mpv's conditions: no rate, a huge length, and a new core at every seek."""

import json
import subprocess
import sys

import psutil
import pytest
import vapoursynth as vs

from tests.support import ROOT

PLAYER = """
import json, sys, psutil, vapoursynth as vs

class Player(vs.EnvironmentPolicy):
    current = None
    def on_policy_registered(self, api): self.api = api
    def get_current_environment(self): return self.current
    def set_environment(self, environment):
        self.current, before = environment, self.current
        return before

def seek(script, container_fps):
    video_in = vs.core.std.BlankClip(width=64, height=64, format=vs.YUV420P8, length=2**27 - 2, fpsnum=0)
    video_in = video_in.std.BlankClip(length=1, color=[20, 128, 128]) + video_in
    video_in = video_in.std.SetFrameProps(_DurationNum=1, _DurationDen=24, _Matrix=1)
    names = {"video_in": video_in, "container_fps": container_fps, "display_fps": 119.9}
    exec(script, names)
    names.clear()
    return vs.get_output().clip.get_frame(1).props["_DurationDen"]

player = Player()
vs.register_policy(player)
script = open(sys.argv[1]).read().replace("ENGINE = None", f"ENGINE = {sys.argv[2]!r}")
for number in range(50):
    player.current = player.api.create_environment()
    rate = seek(script, [23.976, 0.0][number % 2])
    player.api.destroy_environment(player.current)
    me = psutil.Process()
    print(json.dumps([rate, [child.pid for child in me.children()], me.num_fds()]))
"""


@pytest.mark.parametrize(
    ("source", "display", "shown"),
    [
        (25, 60, 60), (50, 60, 60), (25, 59.95, 59.95), (24, 60.2, 60.2), (24, 144, 48), (25, 165, 55), (25, 0, 60),
        (30000 / 1001, 60, 60000 / 1001), (60, 144, 60), (5, 60, 30),
    ],
)  # fmt: skip
def test_the_rate_is_the_displays_or_a_whole_fraction(rife, source, display, shown):
    rate = {"fpsnum": round(source * 1001), "fpsden": 1001}
    names = {"video_in": vs.core.std.BlankClip(width=64, height=64, format=vs.YUV420P8, **rate)}
    script = (ROOT / "scripts/mpv.vpy").read_text().replace("ENGINE = None", f"ENGINE = {str(rife)!r}")
    exec(script.replace("clip.set_output()", ""), names := names | {"container_fps": source, "display_fps": display})
    assert float(names.pop("clip").fps) == pytest.approx(shown, abs=0.005)


def test_fifty_seeks_share_one_worker_which_ends_with_the_player(rife):
    command = [sys.executable, "-c", PLAYER, ROOT / "scripts/mpv.vpy", rife]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert "still allocated" not in done.stderr
    rates, children, descriptors = zip(*map(json.loads, done.stdout.splitlines()), strict=True)
    assert rates == (60, 48) * 25
    assert len(children[0]) == 1
    assert children == (children[0],) * 50
    assert descriptors[-1] <= descriptors[1]
    assert not psutil.pid_exists(children[0][0])
