"""The built-in convolutional networks, for 224×224 images, with batch norm folded in."""

from dataclasses import replace

import numpy as np
from onnx import ModelProto

from gridfold.workload.models.seeded import Network, Tensor, window

IMAGE = (3, 224, 224)
CLASSES = 1000
RESNET_WIDTHS = (64, 128, 256, 512)
BOTTLENECK_EXPANSION = 4
# (convolutions, their filters) between VGG-16's poolings
VGG_STAGES = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))
# (expansion, output channels, blocks, the first block's stride)
MOBILENET_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
BRANCH_GAIN = 0.5  # A residual branch adds less than its shortcut carries.
POOLED_DEVIATION = 0.5  # The share of a tensor's deviation that lies between its channels' means.


def resnet18(net: Network, batch: int) -> ModelProto:
    return _resnet(net, batch, (2, 2, 2, 2), bottleneck=False)


def resnet50(net: Network, batch: int) -> ModelProto:
    """Version 1.5: a stage's stride is on its first 3×3 layer."""
    return _resnet(net, batch, (3, 4, 6, 3), bottleneck=True)


def vgg16(net: Network, batch: int) -> ModelProto:
    x = net.input("input", batch, *IMAGE)
    for stage, (convolutions, filters) in enumerate(VGG_STAGES, 1):
        for index in range(1, convolutions + 1):
            x = net.conv(f"conv{stage}_{index}", x, filters, 3, then="relu")
        x = _max_pool(net, f"pool{stage}", x, kernel=2, pad=0)
    x = _flatten(net, x)
    for name in ("fc6", "fc7"):
        x = net.gemm(name, x, 4096, then="relu")
    return net.finish("logits", net.gemm("fc8", x, CLASSES))


def mobilenetv2(net: Network, batch: int) -> ModelProto:
    x = net.conv("conv1", net.input("input", batch, *IMAGE), 32, 3, 2, then="relu6")
    for stage, (expansion, channels, blocks, stride) in enumerate(MOBILENET_STAGES, 2):
        for block in range(1, blocks + 1):
            name, inner, y = f"conv{stage}_{block}", expansion * x.shape[1], x
            if expansion > 1:
                y = net.conv(f"{name}_expand", y, inner, then="relu6")
            y = net.conv(
                f"{name}_depthwise", y, inner, 3, stride if block == 1 else 1, groups=inner, then="relu6"
            )
            y = net.conv(f"{name}_project", y, channels, gain=1 if block == 1 else BRANCH_GAIN)
            x = y if block == 1 else net.add(f"add{stage}_{block}", y, x)
    return _classify(net, net.conv("conv9", x, 1280, then="relu6"))


def _resnet(net: Network, batch: int, depths: tuple[int, ...], *, bottleneck: bool) -> ModelProto:
    x = net.conv("conv1", net.input("input", batch, *IMAGE), 64, 7, 2, then="relu")
    x = _max_pool(net, "pool1", x, kernel=3, pad=1)
    for stage, (blocks, width) in enumerate(zip(depths, RESNET_WIDTHS, strict=True), 2):
        for block in range(1, blocks + 1):
            name, stride = f"conv{stage}_{block}", 2 if block == 1 and stage > 2 else 1
            if bottleneck:
                y = net.conv(f"{name}a", x, width, then="relu")
                y = net.conv(f"{name}b", y, width, 3, stride, then="relu")
                y = net.conv(f"{name}c", y, BOTTLENECK_EXPANSION * width, gain=BRANCH_GAIN)
            else:
                y = net.conv(f"{name}a", x, width, 3, stride, then="relu")
                y = net.conv(f"{name}b", y, width, 3, gain=BRANCH_GAIN)
            if y.shape != x.shape:
                x = net.conv(f"{name}_shortcut", x, y.shape[1], 1, stride)
            x = net.add(f"add{stage}_{block}", y, x, then="relu")
    return _classify(net, x)


def _max_pool(net: Network, name: str, x: Tensor, *, kernel: int, pad: int) -> Tensor:
    side = (x.shape[2] + 2 * pad - kernel) // 2 + 1
    x = replace(x, sample=np.max([net.shuffled(x.sample) for _ in range(kernel**2)], axis=0))
    return net.moved("MaxPool", name, x, (*x.shape[:2], side, side), **window(kernel, 2, pad))


def _flatten(net: Network, x: Tensor) -> Tensor:
    return net.moved("Flatten", "flatten", x, (x.shape[0], int(np.prod(x.shape[1:]))))


def _classify(net: Network, x: Tensor) -> ModelProto:
    mean = x.sample.mean()
    sample = mean + POOLED_DEVIATION * (x.sample - mean)
    x = net.computed("GlobalAveragePool", "pool", [x.name], (*x.shape[:2], 1, 1), sample)
    return net.finish("logits", net.gemm("fc", _flatten(net, x), CLASSES))
