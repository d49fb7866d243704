"""The shapes of the built-in image networks' layers, for 224×224 images."""

from itertools import pairwise

from gridfold.workload.shapes import Conv, Gemm, Layer, Workload

# (bottleneck blocks, their inner channels) of the stages conv2 to conv5
STAGES = ((3, 64), (4, 128), (6, 256), (3, 512))
EXPANSION = 4
# (convolutions, their filters) between VGG-16's poolings
VGG_STAGES = ((2, 64), (2, 128), (3, 256), (3, 512), (3, 512))
NOTE = "Only the convolutions and the classifier are counted, each as an independent layer."


def resnet50() -> Workload:
    """Version 1.5: a stage's stride is on its first 3×3 layer."""
    layers = [Layer("conv1", _conv(3, 224, 64, kernel=7, stride=2))]
    channels, side = 64, 56
    for stage, (blocks, inner) in enumerate(STAGES, 2):
        for block in range(1, blocks + 1):
            name, outer = f"conv{stage}_{block}", EXPANSION * inner
            stride = 2 if block == 1 and stage > 2 else 1
            layers += [
                Layer(f"{name}a", _conv(channels, side, inner)),
                Layer(f"{name}b", _conv(inner, side, inner, kernel=3, stride=stride)),
                Layer(f"{name}c", _conv(inner, side // stride, outer)),
            ]
            if block == 1:
                layers.append(Layer(f"{name}_shortcut", _conv(channels, side, outer, stride=stride)))
            channels, side = outer, side // stride
    layers.append(Layer("fc", Gemm(1, 1000, channels)))
    return Workload("resnet50", tuple(layers), (NOTE,))


def vgg16() -> Workload:
    layers, channels, side = [], 3, 224
    for stage, (convolutions, filters) in enumerate(VGG_STAGES, 1):
        for index in range(1, convolutions + 1):
            layers.append(Layer(f"conv{stage}_{index}", _conv(channels, side, filters, kernel=3)))
            channels = filters
        side //= 2
    widths = (channels * side * side, 4096, 4096, 1000)
    layers += [Layer(f"fc{index}", Gemm(1, n, k)) for index, (k, n) in enumerate(pairwise(widths), 6)]
    return Workload("vgg16", tuple(layers), (NOTE,))


def _conv(channels: int, side: int, filters: int, kernel: int = 1, stride: int = 1) -> Conv:
    pad = kernel // 2
    return Conv(
        c=channels,
        h=side,
        w=side,
        k=filters,
        r=kernel,
        s=kernel,
        stride=(stride, stride),
        pad=(pad, pad, pad, pad),
    )
