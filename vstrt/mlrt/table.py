"""vs-mlrt's models: the names and numbers that scripts use, and the files that they stand for."""

from enum import IntEnum
from typing import NamedTuple

# fmt: off
RIFEModel = IntEnum("RIFEModel", {
    "v4_0": 40, "v4_2": 42, "v4_3": 43, "v4_4": 44, "v4_5": 45, "v4_6": 46, "v4_7": 47, "v4_8": 48, "v4_9": 49,
    "v4_10": 410, "v4_11": 411, "v4_12": 412, "v4_13": 413, "v4_14": 414, "v4_15": 415, "v4_17": 417, "v4_18": 418,
    "v4_19": 419, "v4_20": 420, "v4_21": 421, "v4_22": 422, "v4_23": 423, "v4_24": 424, "v4_25": 425, "v4_26": 426,
    "v4_12_lite": 4121, "v4_13_lite": 4131, "v4_14_lite": 4141, "v4_15_lite": 4151, "v4_16_lite": 4161,
    "v4_17_lite": 4171, "v4_22_lite": 4221, "v4_25_lite": 4251, "v4_25_heavy": 4252, "v4_26_heavy": 4262,
})
DPIRModel = IntEnum("DPIRModel", {
    "drunet_gray": 0, "drunet_color": 1, "drunet_deblocking_grayscale": 2, "drunet_deblocking_color": 3,
})
Waifu2xModel = IntEnum("Waifu2xModel", {
    "anime_style_art": 0, "anime_style_art_rgb": 1, "photo": 2, "upconv_7_anime_style_art_rgb": 3, "upconv_7_photo": 4,
    "upresnet10": 5, "cunet": 6, "swin_unet_art": 7, "swin_unet_photo": 8, "swin_unet_photo_v2": 9,
    "swin_unet_art_scan": 10,
})
RealESRGANModel = IntEnum("RealESRGANModel", {
    "animevideo_xsx2": 0, "animevideo_xsx4": 1, "animevideov3": 2,
    "animejanaiV2L1": 5005, "animejanaiV2L2": 5006, "animejanaiV2L3": 5007,
    "animejanaiV3_HD_L1": 5008, "animejanaiV3_HD_L2": 5009, "animejanaiV3_HD_L3": 5010,
    "Ani4Kv2_G6i2_Compact": 7000, "Ani4Kv2_G6i2_UltraCompact": 7001,
})
SCUNetModel = IntEnum("SCUNetModel", {
    "scunet_color_15": 0, "scunet_color_25": 1, "scunet_color_50": 2, "scunet_color_real_psnr": 3,
    "scunet_color_real_gan": 4, "scunet_gray_15": 5, "scunet_gray_25": 6, "scunet_gray_50": 7,
})
SwinIRModel = IntEnum("SwinIRModel", {
    "lightweightSR_DIV2K_s64w8_SwinIR_S_x2": 0, "lightweightSR_DIV2K_s64w8_SwinIR_S_x3": 1,
    "lightweightSR_DIV2K_s64w8_SwinIR_S_x4": 2,
    "realSR_BSRGAN_DFOWMFC_s64w8_SwinIR_L_x4_GAN": 3, "realSR_BSRGAN_DFOWMFC_s64w8_SwinIR_L_x4_PSNR": 5,
    "classicalSR_DF2K_s64w8_SwinIR_M_x2": 6, "classicalSR_DF2K_s64w8_SwinIR_M_x3": 7,
    "classicalSR_DF2K_s64w8_SwinIR_M_x4": 8, "classicalSR_DF2K_s64w8_SwinIR_M_x8": 9,
    "realSR_BSRGAN_DFO_s64w8_SwinIR_M_x2_GAN": 10, "realSR_BSRGAN_DFO_s64w8_SwinIR_M_x2_PSNR": 11,
    "realSR_BSRGAN_DFO_s64w8_SwinIR_M_x4_GAN": 12, "realSR_BSRGAN_DFO_s64w8_SwinIR_M_x4_PSNR": 13,
    "grayDN_DFWB_s128w8_SwinIR_M_noise15": 14, "grayDN_DFWB_s128w8_SwinIR_M_noise25": 15,
    "grayDN_DFWB_s128w8_SwinIR_M_noise50": 16,
    "colorDN_DFWB_s128w8_SwinIR_M_noise15": 17, "colorDN_DFWB_s128w8_SwinIR_M_noise25": 18,
    "colorDN_DFWB_s128w8_SwinIR_M_noise50": 19,
    "CAR_DFWB_s126w7_SwinIR_M_jpeg10": 20, "CAR_DFWB_s126w7_SwinIR_M_jpeg20": 21,
    "CAR_DFWB_s126w7_SwinIR_M_jpeg30": 22, "CAR_DFWB_s126w7_SwinIR_M_jpeg40": 23,
    "colorCAR_DFWB_s126w7_SwinIR_M_jpeg10": 24, "colorCAR_DFWB_s126w7_SwinIR_M_jpeg20": 25,
    "colorCAR_DFWB_s126w7_SwinIR_M_jpeg30": 26, "colorCAR_DFWB_s126w7_SwinIR_M_jpeg40": 27,
})
ArtCNNModel = IntEnum("ArtCNNModel", {
    "ArtCNN_C4F32": 0, "ArtCNN_C4F32_DS": 1, "ArtCNN_C16F64": 2, "ArtCNN_C16F64_DS": 3, "ArtCNN_C4F32_Chroma": 4,
    "ArtCNN_C16F64_Chroma": 5, "ArtCNN_R16F96": 6, "ArtCNN_R8F64": 7, "ArtCNN_R8F64_DS": 8, "ArtCNN_R8F64_Chroma": 9,
    "ArtCNN_C4F16": 10, "ArtCNN_C4F16_DS": 11, "ArtCNN_R16F96_Chroma": 12, "ArtCNN_C4F16_DN": 13, "ArtCNN_C4F32_DN": 14,
    "ArtCNN_R8F64_JPEG420": 15, "ArtCNN_R8F64_JPEG444": 16, "ArtCNN_R8F64_Chroma_DN": 17,
})
# fmt: on

_SWINIR_TASKS = {"classicalSR": 1, "lightweightSR": 2, "realSR": 3, "grayDN": 4, "colorDN": 5, "CAR": 6, "colorCAR": 6}


class Listing(NamedTuple):
    """A file under `models_path`, and how it is tiled where a script asks for tiles."""

    stem: str
    overlap: int
    multiple: int = 1


def rife(model: RIFEModel, folder: str, ensemble: bool) -> str:
    return f"{folder}/rife_{model.name.replace('_', '.', 1)}{'_ensemble' if ensemble else ''}"


def dpir(model: DPIRModel) -> Listing:
    return Listing(f"dpir/{model.name}", 16, 8)


def scunet(model: SCUNetModel) -> Listing:
    return Listing(f"scunet/{model.name}", 64)


def artcnn(model: ArtCNNModel) -> Listing:
    return Listing(f"ArtCNN/{model.name}", 8)


def swinir(model: SwinIRModel) -> Listing:
    task = _SWINIR_TASKS[model.name.partition("_")[0]]
    return Listing(f"swinir/{task:03}_{model.name.replace('SwinIR_', 'SwinIR-')}", 16)


def realesrgan(model: RealESRGANModel) -> Listing:
    prefix = {0: "RealESRGANv2-", 1: "RealESRGANv2-", 2: "realesr-"}.get(model, "")
    return Listing(f"RealESRGANv2/{prefix}{model.name.replace('_', '-')}", 8)


def cugan(noise: int, scale: int, *, is_pro: bool) -> Listing:
    kind = {-1: "no-denoise3x" if is_pro else "no-denoise", 0: "conservative"}.get(noise, f"denoise{noise}x")
    return Listing(f"cugan/pro-{kind}-up{scale}x" if is_pro else f"cugan/up{scale}x-latest-{kind}", 4, 2)


def waifu2x(model: Waifu2xModel, noise: int, scale: int) -> Listing:
    """A file is named for the noise that it removes and the scale that it gives. Some scales have no file."""
    denoises = [f"noise{noise}"] if noise >= 0 else []
    if model > Waifu2xModel.cunet:
        own = scale if model == Waifu2xModel.swin_unet_art else 4
        parts = denoises + ([f"scale{own}x"] if own > 1 else [])
    else:
        keeps_size = model <= Waifu2xModel.photo or (model == Waifu2xModel.cunet and scale == 1)
        parts = denoises + ([] if denoises and keeps_size else ["scale2.0x"]) + ["model"]
    overlap = 8 if model < Waifu2xModel.upresnet10 else 4
    return Listing(f"waifu2x/{model.name}/{'_'.join(parts)}", overlap, 4 if model == Waifu2xModel.cunet else 1)
