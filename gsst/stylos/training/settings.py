"""Settings of a training run. The defaults are the paper's. Nothing here imports torch."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from gsst.errors import GsstError
from gsst.settings import Keywords, check_settings, check_value, names_of, pick, refuse_unknown, setting
from gsst.stylos.config import PATCH

VGGT = "facebook/VGGT-1B"
NEW_STARTS = ("vggt", "scratch")
CLIP = "openai/clip-vit-base-patch32"


@dataclass(frozen=True)
class RunSettings:
    stage: int = setting(1, "1 learns geometry. 2 freezes it and learns style.", 1, 2)
    recipe: Literal["dl3dv", "co3d"] = setting(
        "dl3dv", "Which of the paper's runs sets the defaults. Those shown are of dl3dv's stage 1."
    )
    start: str = setting("vggt", "vggt, scratch, or a Stylos checkpoint, which stage 2 needs.")
    steps: int = setting(30_000, "Optimiser steps.", 1)
    seed: int = setting(0, "Seeds the new weights and every draw.", 0, 2**63 - 1)
    rate: float = setting(2e-4, "The highest learning rate.")
    pretrained_rate_share: float = setting(0.1, "Share of that rate for VGGT's modules, unless from scratch.")
    final_rate: float = setting(2e-7, "Where the cosine ends.")
    warmup: int = setting(1000, "Steps over which the rate rises.")
    weight_decay: float = setting(0.05, "AdamW's decay, on every trained tensor.")
    clip_norm: float = setting(1.0, "The gradient's norm is clipped to this.", 1e-6)
    accumulate: int = setting(1, "Batches that each process adds up for one step.", 1, 4096)
    precision: Literal["auto", "half", "full"] = setting("auto", "auto is half on a GPU, full on a CPU.")
    recompute: bool = setting(True, "Activation checkpointing: far less memory for a third more time.")

    def __post_init__(self) -> None:
        check_settings(self)
        if self.stage == 2 and self.start in NEW_STARTS:
            raise GsstError("Stage 2 continues from stage 1. Set start to that run's output folder.")


@dataclass(frozen=True)
class DataSettings:
    resolution: int = setting(448, f"Width of the views, a multiple of {PATCH}.", 2 * PATCH, 2048)
    vary_height: bool = setting(True, "Draw each step's height from half the width to all of it.")
    images: int = setting(20, "Images in one batch of one process.", 1, 4096)
    least_views: int = setting(2, "The fewest views of a scene.", 1, 1000)
    most_views: int = setting(18, "The most views of a scene.", 1, 1000)
    most_gap: int = setting(5, "Neighbouring views are 1 to this many frames apart.", 1, 10_000)
    flip: bool = setting(True, "Mirror half the scenes.")
    least_crop: float = setting(0.77, "Zoom into the centre, keeping at least this share of a side.", 0.1, 1)
    brightness_jitter: float = setting(
        0.5, "The targets' brightness is scaled by 1 plus or minus this.", 0, 1
    )
    hue_jitter: float = setting(0.3, "The targets' hue is turned by up to this share of a circle.", 0, 0.5)
    self_style: float = setting(0.5, "Share of stage 2's steps whose style is a jittered view.", 0, 1)
    vary_styles: bool = setting(False, "Crop and recolour each style at random, to stretch a small set.")

    def __post_init__(self) -> None:
        check_settings(self)
        if self.resolution % PATCH:
            nearest = round(self.resolution / PATCH) * PATCH
            raise GsstError(
                f"resolution must be a multiple of {PATCH}, such as {nearest}, not {self.resolution}."
            )
        if not self.least_views <= self.most_views <= self.images:
            raise GsstError(
                f"least-views ({self.least_views}), most-views ({self.most_views}) and "
                f"images ({self.images}) must be in rising order."
            )

    @property
    def least_height(self) -> int:
        return -(-self.resolution // (2 * PATCH)) * PATCH if self.vary_height else self.resolution


@dataclass(frozen=True)
class LossSettings:
    """The weight of term NAME is the field NAME_weight."""

    mse_weight: float = setting(1.0, "Renders against the jittered views.")
    lpips_weight: float = setting(0.05, "The same, by LPIPS.")
    depth_consistency_weight: float = setting(0.1, "Rendered against predicted depth.")
    pose_weight: float = setting(10.0, "Cameras against the teacher's.")
    depth_weight: float = setting(1.0, "Rendered depth against the teacher's.")
    style_weight: float = setting(1.0, "Feature statistics against the style's.")
    content_weight: float = setting(0.1, "Deep features against the views'.")
    clip_weight: float = setting(1.0, "CLIP embeddings of crops against the style's.")
    tv_weight: float = setting(10.0, "Total variation of the renders.")
    teacher: Literal["vggt", "colmap"] = setting("vggt", "What gives stage 1 its cameras and depths.")
    style_loss: Literal["voxel", "scene", "image"] = setting("voxel", "What the statistics are taken over.")
    style_voxel_size: float = setting(0.002, "The voxel loss's cell at full resolution.", 1e-9)
    levels: int = setting(5, "Style is read at relu1_1 to reluN_1, and content at the last two.", 2, 5)
    level_weights: Literal["equal", "halving"] = setting("equal", "halving favours the fine levels.")
    features: Literal["vgg19", "vgg16"] = setting("vgg19", "The network for style and content.")

    def __post_init__(self) -> None:
        check_settings(self)

    def weight(self, term: str) -> float:
        return float(getattr(self, f"{term}_weight"))


@dataclass(frozen=True)
class NetworkSettings:
    """Where the frozen networks are: each a hub name, a folder or a file."""

    vggt: str = setting(VGGT, "VGGT, as the start and as the teacher.")
    clip: str = setting(CLIP, "A CLIP model in transformers' format.")
    vgg19: str | None = setting(None, "torchvision's VGG-19, or the paper's vgg_normalised.pth.")
    vgg: str | None = setting(None, "A local copy of the VGG-16 weights.")

    def __post_init__(self) -> None:
        check_settings(self)


@dataclass(frozen=True)
class ModelSettings:
    """The shape of a new model. One that starts from a checkpoint has that checkpoint's."""

    style_blocks: Literal["global", "frame", "hybrid"] = setting("global", "What style blocks attend over.")
    style_depth: int = setting(12, "Style layers.", 4, 256)
    color_image_skip: bool = setting(False, "Let the colour head see the pixels too.")
    sh_degree: int = setting(0, "Degree of the harmonics.", 0, 4)
    voxel_size: float = setting(0.002, "Pixels within one cell of this size fuse to one Gaussian.", 1e-9)
    layer_scale: float = setting(0.01, "First gain of each new block's branches.")
    width: int = setting(1024, "Channels of a token.", 4, 16384)
    heads: int = setting(16, "Attention heads.", 1, 256)
    patch_depth: int = setting(24, "Layers of the patch encoder.", 1, 256)
    position_grid: int = setting(37, "Side of the patch encoder's position embedding.", 1, 256)
    depth: int = setting(24, "Pairs of frame and global blocks.", 4, 256)
    camera_depth: int = setting(4, "Blocks of the camera head.", 1, 256)
    head_width: int = setting(256, "Channels of the dense heads.", 8, 16384)

    def __post_init__(self) -> None:
        check_settings(self)


# What each of the paper's four runs changes in the defaults above.
_CO3D = {"steps": 15_000, "level_weights": "halving"}
RECIPES: dict[tuple[str, int], dict[str, Any]] = {
    ("dl3dv", 1): {},
    ("dl3dv", 2): {"most_views": 20, "most_gap": 1},
    ("co3d", 1): {**_CO3D, "clip_norm": 0.5, "most_views": 24, "images": 24},
    ("co3d", 2): {**_CO3D, "images": 18},
}
GROUPS = (RunSettings, DataSettings, LossSettings, NetworkSettings, ModelSettings)


@dataclass(frozen=True)
class TrainSettings:
    run: RunSettings
    data: DataSettings
    loss: LossSettings
    networks: NetworkSettings
    model: ModelSettings

    @staticmethod
    def of(given: Keywords) -> "TrainSettings":
        """From the fields of the five groups, on top of the recipe that they name."""
        refuse_unknown(given, names_of(*GROUPS))
        given = {name: str(value) if hasattr(value, "__fspath__") else value for name, value in given.items()}
        run = RunSettings(**pick(RunSettings, given))
        values = RECIPES[run.recipe, run.stage] | given
        if "images" in given and "most_views" not in given:  # A smaller batch brings fewer views with it.
            check_value("images", given["images"], int, 1)
            values["most_views"] = min(given["images"], values.get("most_views", DataSettings.most_views))
        if run.start not in NEW_STARTS and (fixed := pick(ModelSettings, given)):
            name = next(iter(fixed)).replace("_", "-")
            raise GsstError(f"{name} is fixed by the checkpoint {run.start}. Leave it out.")
        return TrainSettings(*(group(**pick(group, values)) for group in GROUPS))  # type: ignore[arg-type]

    def flat(self) -> dict[str, Any]:
        return {name: value for group in asdict(self).values() for name, value in group.items()}
