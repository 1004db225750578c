"""`stylize DEVICE FOLDER [--quick]`: paints the demo scene, and checks that its colour and shape changed."""

import sys
from pathlib import Path

import gsst
from gsst.demo.painting import demo_painting
from gsst.demo.scene import demo_scene
from gsst.io.cameras import save_cameras


def main(device: str, folder_name: str, quick: str = "") -> None:
    folder = Path(folder_name)
    before, cameras = demo_scene(gaussians=5000) if quick else demo_scene()
    gsst.save(before, folder / "scene.ply")
    save_cameras(cameras, folder / "cameras.json")
    demo_painting().save(folder / "style.png")
    result = gsst.stylize_file(
        folder / "scene.ply",
        folder / "style.png",
        folder / "stylized.ply",
        preset="preview",
        cameras=folder / "cameras.json",
        device=device,
        style_depth="relief",
        force=True,
        **({"steps": 8, "resolution": 96} if quick else {}),
    )
    after = gsst.load(folder / "stylized.ply")[: len(before)]
    if after.sh[:, 0].equal(before.sh[:, 0]) or after.log_scales.equal(before.log_scales):
        sys.exit("The stylization left colour or shape as it was.")
    memory = result.record["peak_memory"]
    megabytes = (memory["device_bytes"] or memory["host_bytes"]) / 1e6
    seconds = result.record["seconds"]
    print(f"{len(before):,} Gaussians in {seconds:.1f} s and {megabytes:.0f} MB: see stylized.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
