"""Compares a trained ResNet-18's top class on the Verilog with onnxruntime's, on three photographs.

Needs `pip install torch timm onnxscript scikit-image`, and downloads 47 MB of weights from Hugging Face.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import timm
import torch
from PIL import Image
from skimage import data

import gridfold

MODEL = "resnet18.a1_in1k"
PHOTOGRAPHS = {"cat": data.chelsea, "coffee": data.coffee, "motorcycle": lambda: data.stereo_motorcycle()[0]}
# None of those above, and all in scikit-image's own package.
SAMPLES = (
    data.astronaut,
    data.rocket,
    data.camera,
    data.coins,
    data.brick,
    data.grass,
    data.immunohistochemistry,
)


def export(folder: Path) -> dict[str, np.ndarray]:
    """Writes float.onnx and int8.onnx, and returns the photographs as the model takes them."""
    model = timm.create_model(MODEL, pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def prepared(pixels: np.ndarray) -> np.ndarray:
        return transform(Image.fromarray(pixels).convert("RGB"))[None].numpy()

    samples = np.concatenate([prepared(load()) for load in SAMPLES])
    names = {"input_names": ["input"], "output_names": ["logits"]}
    torch.onnx.export(model, (torch.from_numpy(samples[:1]),), folder / "float.onnx", verbose=False, **names)
    gridfold.quantize(folder / "float.onnx", samples, folder / "int8.onnx")
    return {name: prepared(load()) for name, load in PHOTOGRAPHS.items()}


def reference(path: Path, image: np.ndarray) -> np.ndarray:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, {"input": image})[0]


def compare(folder: Path, hw: str) -> bool:
    photographs, labels, agreed = export(folder), timm.data.ImageNetInfo(), True
    print(
        "| Photograph | Float | onnxruntime, int8 | RTL | Largest logit difference | Cycles | Utilization |"
    )
    print("|---|---|---|---|--:|--:|--:|")
    with gridfold.Accelerator(hw) as accelerator:
        for name, image in photographs.items():
            exact, expected = (reference(folder / file, image) for file in ("float.onnx", "int8.onnx"))
            result = accelerator.run(folder / "int8.onnx", {"input": image})
            got, total = result.outputs["logits"], result.to_json()["total"]
            classes = [
                labels.index_to_description(int(y.argmax())).split(",")[0] for y in (exact, expected, got)
            ]
            print(
                f"| {name} | {' | '.join(classes)} | {np.abs(got - expected).max():.2f} "
                f"| {total['measured']['cycles']:,} | {total['utilization']:.1%} |",
                flush=True,
            )
            for fault in result.faults:
                print(fault, file=sys.stderr)
            agreed &= not result.faults and got.argmax() == expected.argmax()
    return agreed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hw", default="systolic-16x16")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="leave float.onnx and int8.onnx in this folder"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        if not compare(folder, args.hw):
            sys.exit("The RTL and onnxruntime disagree.")


if __name__ == "__main__":
    main()
