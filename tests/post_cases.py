"""Seeded random layers with zero points, strides and post-ops, laid out in a device's memory."""

from dataclasses import replace
from math import inf, prod

import numpy as np
from random_cases import random_operands, random_shape

from gridfold.arch.descriptor import DESCRIPTOR_BYTES
from gridfold.golden.ordered import ordered_sums
from gridfold.golden.post import decoded, float_post, integer_post
from gridfold.golden.reference import reference
from gridfold.mapping.generated.order import summation_order
from gridfold.mapping.generated.volume import round_up
from gridfold.runtime import lowering
from gridfold.runtime.post_fields import parameter_bytes
from gridfold.tensors import numpy_type
from gridfold.workload.numerics import Coding, Numerics, Post
from gridfold.workload.setting import Pool, Setting, Strides, WeightStrides
from gridfold.workload.shapes import Conv, Gemm

GUARD = 0xEE


def random_fused_shape(rng, max_macs=20_000):
    shape = random_shape(rng, max_macs)
    if isinstance(shape, Gemm):  # Perhaps a batch of products of two activations.
        batch = rng.choice((1, 1, 2, 3))
        shape = Conv(c=batch * shape.k, h=1, w=shape.m, k=batch * shape.n, r=1, s=1, groups=batch)
    post = rng.random() < 0.85
    pool = _random_pool(rng, shape) if post and rng.random() < 0.45 else None
    shape = replace(shape, setting=Setting(post=post, pool=pool))
    groups, channels, filters = shape.groups, shape.c // shape.groups, shape.k // shape.groups
    a = _random_strides(rng, channels, groups=groups, images=shape.n, rows=shape.h, cols=shape.w)
    c = _random_strides(
        rng,
        filters,
        groups=groups,
        **dict(zip(("images", "rows", "cols"), np.delete(shape.result_size, 1).tolist(), strict=True)),
    )
    b = None
    if shape.r == shape.s == 1 and rng.random() < 0.6:
        gap, offset = rng.choice((0, 0, 1, 5)), rng.choice((0, 3))
        pitches = (channels + gap, 1) if rng.random() < 0.5 else (1, filters + gap)
        whole = (channels + gap) * (filters + gap)
        b = WeightStrides(
            groups=rng.choice((0, whole)), filters=pitches[0], channels=pitches[1], offset=offset
        )
    residual = post and not pool and rng.random() < 0.5
    return replace(shape, setting=Setting(a=a, b=b, c=c, post=post, residual=residual, pool=pool))


def _random_pool(rng, shape):
    axes = []
    for size in (shape.p, shape.q):
        kernel = rng.choice((1, 2, 3, 3, 5, min(size, 9)))
        pad, stride = rng.choice((0, rng.randrange(kernel))), rng.choice((1, 2, 2, 3, kernel))
        axes.append((kernel, stride, pad, max(size + pad + rng.randrange(kernel) - kernel, 0) // stride + 1))
    kernel, stride, pad, outputs = zip(*axes, strict=True)
    return Pool(kind=rng.choice(("max", "average")), kernel=kernel, stride=stride, pad=pad, outputs=outputs)


def _random_strides(rng, width, **sizes):
    """Dense, or with gaps and the axes in any order."""
    axes, gaps = ["groups", "cols", "rows", "images"], [0]
    if rng.random() < 0.4:
        gaps = [0, 0, 1, 7]
        rng.shuffle(axes)
    strides, pitch = {}, width
    for axis in axes:
        strides[axis] = pitch + rng.choice(gaps)
        pitch = strides[axis] * sizes[axis]
    return Strides(**strides, offset=rng.choice(gaps))


def _random_numerics(rng, shape, is_float):
    generator = np.random.default_rng(rng.getrandbits(32))

    def coding():
        unsigned = rng.random() < 0.5
        return Coding(rng.choice((0, 255, 128, rng.randrange(256))) - 128 * (not unsigned), unsigned)

    def clip(most):
        return rng.choice(((-inf, inf), (0, inf), (0, 6), (-rng.randrange(most), rng.randrange(most))))

    pool, post = shape.setting.pool, None
    gain = 1 / prod(pool.kernel) if pool and pool.kind == "average" else 1.0
    if shape.setting.post and is_float:
        post = Post(
            bias=generator.standard_normal(shape.k, np.float32), clip=clip(9), gain=gain, final_clip=clip(9)
        )
    elif shape.setting.post:
        spread = 8000 * (shape.macs / (shape.n * shape.k * shape.p * shape.q)) ** 0.5
        scale = generator.uniform(5, 100, shape.k) / spread
        # Powers of two meet ties, and the extremes saturate or vanish.
        scale[rng.randrange(shape.k)] = rng.choice((2.0**-7, 0.5, 1, 300, 1e-12, 0))
        post = Post(
            bias=generator.integers(-spread, spread, shape.k) * rng.choice((1, 1, 1, 2000)),
            scale=scale,
            clip=clip(256),
            gain=gain * rng.choice((1, 0.5, rng.uniform(0, 3), 64)),
            residual_gain=rng.choice((0.5, rng.uniform(0, 2))) * shape.setting.residual,
            final_clip=clip(256),
            residual=coding(),
            result=coding(),
        )
    return Numerics(post=post) if is_float else Numerics(coding(), coding(), post)


def _view(memory, address, dtype, sizes, strides, offset):
    steps = [step * dtype.itemsize for step in strides]
    return np.ndarray(sizes, dtype, memory, address + offset * dtype.itemsize, steps)


def _image(memory, address, dtype, size, groups, strides):
    """A view as (images, groups, channels, rows, cols)."""
    steps = (strides.images, strides.groups, 1, strides.rows, strides.cols)
    return _view(
        memory, address, dtype, (size[0], groups, size[1] // groups, *size[2:]), steps, strides.offset
    )


def lay_out(rng, shape, plan):
    """The memory before and after the layer, with its descriptor at 0 and guard bytes in every gap."""
    hw, setting, groups = plan.hw, shape.setting, shape.groups
    numerics, (x, w) = _random_numerics(rng, shape, hw.format.is_float), random_operands(rng, shape, hw.dtype)
    post = numerics.post

    def coded(coding):
        return np.dtype(np.uint8) if coding.unsigned else numpy_type(hw.format)

    x, w = x.view(coded(numerics.a)), w.view(coded(numerics.b))
    room = round_up(64 * max(x.size, w.size, prod(shape.result_size), 1024), lowering.ALIGNMENT)
    at = lowering.Addresses(*(DESCRIPTOR_BYTES + room * n for n in range(5)))
    memory = np.full(at.residual + room, GUARD, np.uint8)

    def put(address, data):
        memory[address : address + len(data)] = np.frombuffer(data, np.uint8)

    put(0, lowering.descriptor(plan, at, numerics))
    target = _image(memory, at.a, x.dtype, x.shape, groups, setting.a)
    target[...] = x.reshape(target.shape)
    if b := setting.b:
        sizes = (groups, shape.k // groups, shape.c // groups)
        target = _view(memory, at.b, w.dtype, sizes, (b.groups, b.filters, b.channels), b.offset)
        target[...] = w.reshape(sizes)
        w = target.reshape(w.shape)  # A stride of 0 gives every group the same weights.
    else:
        put(at.b, lowering.weight_bytes(shape, plan, w))

    if hw.format.is_float:
        expected = ordered_sums(shape, x, w, summation_order(plan))
    else:
        expected = reference(shape, decoded(x, numerics.a), decoded(w, numerics.b)).astype(np.int32)
    if post:
        put(at.parameters, parameter_bytes(plan, post))
        residual = None
        if setting.residual:
            alike = Gemm(prod(shape.result_size), 1, 1)
            residual = (
                random_operands(rng, alike, hw.dtype)[0].view(coded(post.residual)).reshape(shape.result_size)
            )
            target = _image(memory, at.residual, residual.dtype, residual.shape, groups, setting.c)
            target[...] = residual.reshape(target.shape)
        finish = float_post if hw.format.is_float else integer_post
        expected = finish(shape, expected, post, residual, *[x.dtype] * hw.format.is_float)

    def output(image):
        return _image(image, at.c, expected.dtype, expected.shape, groups, setting.c)

    return memory, output, expected.reshape(output(memory).shape)
