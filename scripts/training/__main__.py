"""Trains one built-in model. Needs torch, numpy and safetensors, and a GPU with 40 GB at the full --share."""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from .interpolator import Interpolator
from .loop import Muon, train
from .upscaler import Upscaler

FORMAT_VERSION = "1"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("model", choices=["rife", "x2"])
    parser.add_argument("folder", type=Path, help="where builtin-MODEL.safetensors goes")
    parser.add_argument("--seconds", type=float, default=240, help="training time, after the data is generated")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--share", type=float, default=1, help="scales the data and the batches, for a small device")
    parser.add_argument("--watch", type=Path, help="frames from `evaluate.py --export`, to print scores on")
    args = parser.parse_args()

    start = time.monotonic()
    torch.set_default_device("cuda:0" if torch.cuda.is_available() else "cpu")
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark_limit = 5
    torch.manual_seed(args.seed)
    model = Interpolator() if args.model == "rife" else Upscaler()
    watched = np.load(args.watch) if args.watch else {}
    clips = {name: torch.tensor(watched[name]).permute(0, 3, 1, 2) / 255 for name in watched}
    target = args.folder / f"builtin-{args.model}.safetensors"

    def report(progress: str) -> None:
        torch.backends.cudnn.benchmark = False
        with torch.no_grad():
            tensors = {name: tensor.half().contiguous().cpu() for name, tensor in model.published().items()}
            save_file(tensors, target.with_suffix(".part"), {"vstrt_format": FORMAT_VERSION, "seed": str(args.seed)})
            target.with_suffix(".part").replace(target)
            score = model.eval().score(clips) if clips else ""
            model.train()
        torch.backends.cudnn.benchmark = True
        print(f"{args.model} {time.monotonic() - start:4.0f} s {progress} {score}", flush=True)

    phases = model.phases(args.share)
    torch.cuda.empty_cache()
    report("start")
    train(Muon(model.parameters(), model.RATE, model.DECAY), phases, args.seconds, report)


main()
