import argparse
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest

from tests.models.checkpoints.pickles import Call, Name, Storage, save_torch, state_dict, tensor, view
from tests.weights import compact_tensors, save
from vstrt.errors import VstrtError
from vstrt.models.checkpoints.tensors import read_checkpoint
from vstrt.models.loading import load_network

TENSORS = compact_tensors(width=2, depth=0)


@pytest.fixture(params=["zip", "pickle"])
def round_trip(request, tmp_path):
    return lambda saved: read_checkpoint(
        save_torch(tmp_path / "m.pth", saved, request.param == "pickle"), request.param
    )


@pytest.fixture(params=["zip", "pickle", "safetensors"])
def model(request, tmp_path):
    path = tmp_path / "model.bin"
    if request.param == "safetensors":
        return save(path, TENSORS)
    return save_torch(path, state_dict(TENSORS), request.param == "pickle")


def test_container_is_told_by_content(model):
    np.testing.assert_array_equal(load_network(model).layers[0].weight, TENSORS["body.0.weight"])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float64])
def test_floats_become_float32(round_trip, tmp_path, dtype):
    values = np.array([[0.5, -3], [1.25, 0]], dtype)
    from_safetensors = read_checkpoint(save(tmp_path / "s", {"a": values}), "safetensors")
    for read in round_trip(state_dict({"a": values})), from_safetensors:
        assert read["a"].dtype == np.float32
        assert read["a"].tolist() == [[0.5, -3], [1.25, 0]]


def test_views_parameters_and_scalars(round_trip):
    storage = Storage(np.arange(12, dtype=np.float32))
    read = round_trip(
        {
            "transposed": view(storage, 0, (4, 3), (1, 4)),
            "every_other": view(storage, 5, (3,), (2,)),
            "broadcast": view(storage, 11, (2,), (0,)),
            "empty": view(storage, 0, (0,), (1,)),
            "steps": tensor(np.array(7, np.int64)),
            "parameter": Call(Name("torch._utils", "_rebuild_parameter"), (view(storage, 1, (1,), (1,)), True, {})),
        }
    )
    assert {name: value.tolist() for name, value in read.items()} == {
        "transposed": np.arange(12).reshape(3, 4).T.tolist(),
        "every_other": [5, 7, 9],
        "broadcast": [11, 11],
        "empty": [],
        "steps": 7,
        "parameter": [1],
    }
    assert read["transposed"].flags.c_contiguous


@pytest.mark.parametrize(
    ("offset", "shape", "strides"), [(1, (4,), (1,)), (0, (2,), (4,)), (-1, (1,), (1,)), (0, (2**40,), (0,))]
)
def test_view_outside_its_storage(round_trip, offset, shape, strides):
    with pytest.raises(VstrtError, match="damaged"):
        round_trip({"a": view(Storage(np.zeros(4, np.float32)), offset, shape, strides)})


def test_wrappers_and_prefixes(round_trip):
    one, two = ({"a": np.full(1, value, np.float32)} for value in (1, 2))
    notes = {"epoch": 3, "best": np.float64(30.5), "curve": np.zeros(2), "options": argparse.Namespace(rate=1e-4)}
    for saved in (
        state_dict(two, "module."),
        state_dict(two, "module._orig_mod."),
        {"params": state_dict(two)},
        {"params": state_dict(one), "params_ema": state_dict(two, "module.")},
        {"state_dict": state_dict(two)} | notes,
        {"anything": state_dict(two)},
    ):
        assert round_trip(saved) == two


@pytest.mark.parametrize("form", ["zip", "legacy", "bare"])
def test_pickled_code_never_runs(tmp_path, form):
    canary, path = tmp_path / "canary", tmp_path / "model.pkl"
    saved = state_dict(TENSORS) | {"note": Call(Name("os", "mkdir"), (str(canary),))}
    if form == "bare":
        with zipfile.ZipFile(save_torch(tmp_path / "zip", saved["note"])) as archive:
            path.write_bytes(archive.read("archive/data.pkl"))
    else:
        save_torch(path, saved, form == "legacy")
    with pytest.raises(VstrtError, match=r"'os\.mkdir', and vstrt never runs code"):
        load_network(path)
    assert not canary.exists()
    if form == "bare":
        pickle.loads(path.read_bytes())
        assert canary.exists(), "the canary works"


def test_truncated_anywhere(model):
    whole = model.read_bytes()
    for length in [*range(0, len(whole), 13), len(whole) - 1]:
        model.write_bytes(whole[:length])
        with pytest.raises(VstrtError, match=r"model\.bin") as caught:
            load_network(model)
        assert "\n" not in str(caught.value)


def test_flipped_bytes_give_tensors_or_our_error(tmp_path):
    path = save_torch(tmp_path / "m.pth", state_dict(TENSORS), legacy=True)
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    random, errors = np.random.default_rng(0), 0
    for _ in range(200):
        damaged = whole.copy()
        damaged[random.integers(700)] ^= 1 << random.integers(8)
        path.write_bytes(damaged)
        try:
            read_checkpoint(path, "pickle")
        except VstrtError:
            errors += 1
    assert errors > 50


@pytest.mark.parametrize("saved", [[1, 2], {}, {"epoch": 3}])
def test_no_tensors(round_trip, saved):
    with pytest.raises(VstrtError, match="holds no named tensors"):
        round_trip(saved)


def test_weights_that_are_not_finite(round_trip):
    with pytest.raises(VstrtError, match=r"NaN or infinite values in a\.weight"):
        round_trip(state_dict({"a.weight": np.array([1, np.nan], np.float32)}))


HEAD = b"".join(pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {}))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (b"}r" + (150_000_000).to_bytes(4, "little"), "keeps more objects"),
        (b"\x96" + (2**31).to_bytes(8, "little"), "expected 2147483648 bytes"),
        (b"})" + b"2\x86" * 100 + b"Ns", "nests or repeats"),  # A key whose hash takes 2**100 steps.
        (b"})" + b"\x85" * 10**6 + b"Ns", "nests or repeats"),  # One whose hash overflows the stack.
    ],
    ids=["memo", "length", "doubling", "depth"],
)
def test_a_small_pickle_cannot_cost_much(tmp_path, body, reason):
    (tmp_path / "m.pth").write_bytes(HEAD + b"\x80\4" + body + b"." + pickle.dumps([], 2))
    with pytest.raises(VstrtError, match=reason):
        read_checkpoint(tmp_path / "m.pth", "pickle")


def test_a_small_file_cannot_unpack_to_much(tmp_path):
    one = Storage(np.ones(1, np.float32))
    save_torch(tmp_path / "views.pth", {f"{n}.weight": view(one, 0, (2**20,), (0,)) for n in range(100)})
    with zipfile.ZipFile(tmp_path / "zeros.pth", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("archive/data.pkl", bytes(80 << 20))
    for name, size in ("views.pth", 400), ("zeros.pth", 80):
        with pytest.raises(VstrtError, match=f"would unpack to {size} MiB"):
            read_checkpoint(tmp_path / name, "zip")
