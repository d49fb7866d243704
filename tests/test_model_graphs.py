"""Small models of many forms, on the Verilog and against onnxruntime."""

import numpy as np
import pytest
from model_cases import INT8, Net, accelerator, host_ops, run_by_layer

import gridfold

__all__ = ["accelerator"]

MS = {"domain": "com.microsoft"}
PAD = {"pads": [1, 1, 1, 1]}
CASES = {}


def case(layers, host=(), lists=1):
    """A model's builder, and how it must be shared out."""

    def register(build):
        CASES[build.__name__] = build, (layers, list(host), lists)
        return build

    return register


def image(net, *shape, zero=3, dtype=np.int8):
    return net.qdq(net.input(net.normal(*shape)), 0.03, zero, dtype)


@case(layers=2)
def batch_norm_bias_and_pools_join_a_float_conv(net):
    x = net.Conv(net.input(net.normal(2, 3, 9, 8)), net.normal(4, 3, 3, 3), net.normal(4), **PAD)
    x = net.BatchNormalization(x, net.normal(4), net.normal(4), net.normal(4), abs(net.normal(4)) + 0.1)
    x = net.MaxPool(net.Relu(x), kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1, pads=[1, 0, 0, 0])
    x = net.Add(net.normal(1, 6, 1, 1), net.Conv(x, net.normal(6, 2, 2, 2), group=2, auto_pad="SAME_LOWER"))
    x = net.AveragePool(net.Clip(x, -4.0, 6.0), kernel_shape=[3, 2], count_include_pad=1, **PAD)
    net.Clip(x, "", 1.0)


@case(layers=5)
def a_quantized_residual_block_is_one_list(net):
    x = net.qdq(
        net.Relu(net.Conv(image(net, 1, 3, 6, 6), net.weights(4, 3, 3, 3), net.normal(4), **PAD)), 0.02, -9
    )
    main = net.qdq(net.Conv(x, net.weights(5, 4, 3, 3), strides=[2, 2], **PAD), 0.03, 140, np.uint8)
    side = net.qdq(net.Conv(x, net.weights(5, 4, 1, 1), strides=[2, 2]), 0.025, -5)
    x = net.qdq(net.Relu(net.Add(main, side)), 0.04, 7, np.uint8)
    x = net.qdq(net.Flatten(net.qdq(net.GlobalAveragePool(x), 0.02, -128)), 0.02, -128)
    net.qdq(net.Gemm(x, net.weights(7, 5), net.normal(7), transB=1), 0.03)


@case(layers=2)
def square_weights_are_transposed_only_when_asked(net):
    x = net.qdq(net.Gemm(image(net, 3, 6), net.weights(6, 6, axis=1), net.normal(6), transB=0), 0.03)
    net.qdq(net.Gemm(x, net.weights(6, 6), net.normal(6), transB=1), 0.03)


@case(layers=2)
def a_flattened_image_permutes_the_weights(net):
    x = net.Flatten(net.Conv(image(net, 2, 3, 4, 5), net.weights(6, 3, 2, 2)))
    net.qdq(net.MatMul(net.qdq(net.Relu(x), 0.02, -100), net.weights(72, 5, axis=1)), 0.03)


@case(layers=2, host=["Transpose", "Transpose"])
def channels_last_graphs_need_no_copies(net):
    x = net.input(net.normal(1, 5, 6, 3))
    for channels in (3, 4):
        x = net.Conv(net.Transpose(x, perm=[0, 3, 1, 2]), net.normal(4, channels, 2, 2))
        x = net.Relu(net.Transpose(x, perm=[0, 2, 3, 1]))


@case(layers=2)
def one_dimensional_convs_and_pools(net):
    x = net.qdq(
        net.Conv(image(net, 2, 4, 17), net.weights(4, 1, 3), group=4, dilations=[2], pads=[3, 0]), 0.03
    )
    x = net.qdq(net.MaxPool(x, kernel_shape=[2], strides=[2]), 0.02, 5)
    net.qdq(net.GlobalAveragePool(net.qdq(net.Conv(x, net.weights(3, 4, 2)), 0.04)), 0.02)


@case(layers=6)
def outputs_and_shared_values_are_not_fused_away(net):
    weights = net.constant(net.normal(3, 3, 1, 1))
    first = net.Conv(net.input(net.normal(1, 3, 4, 4)), weights)
    rectified = net.Relu(first)
    second = net.Conv(rectified, weights)
    pooled = net.MaxPool(second, kernel_shape=[2, 2])
    return first, pooled, net.Add(second, rectified), net.GlobalAveragePool(second), "x0"


@case(layers=4)
def a_pre_activation_block_uses_helpers(net):
    x = net.qdq(net.Conv(image(net, 1, 2, 5, 5), net.weights(4, 2, 1, 1)), 0.03)
    norm = net.BatchNormalization(
        x, abs(net.normal(4)) + 0.5, net.normal(4) * 0, net.normal(4) * 0, np.ones(4, "f")
    )
    y = net.qdq(net.Conv(net.qdq(net.Relu(norm), 0.02, -128), net.weights(4, 4, 3, 3), **PAD), 0.05)
    net.qdq(net.MaxPool(net.qdq(net.Add(x, y), 0.06), kernel_shape=[2, 2]), 0.06)


@case(layers=2)
def a_large_average_is_a_layer_of_ones(net):
    x = net.qdq(net.Conv(image(net, 1, 2, 17, 18), net.weights(3, 2, 1, 1), net.normal(3)), 0.04)
    net.qdq(net.ReduceMean(x, np.array([-1, -2])), 0.02)


@case(layers=2, host=["AveragePool"], lists=2)
def an_average_that_excludes_its_padding_is_the_hosts(net):
    x = net.AveragePool(
        net.Conv(net.input(net.normal(1, 2, 4, 4)), net.normal(3, 2, 1, 1)), kernel_shape=[3, 3], **PAD
    )
    net.Conv(x, net.normal(2, 3, 1, 1))


@case(layers=3, host=["Pad"], lists=2)
def a_conv_takes_over_a_pad_of_zeros(net):
    x = net.qdq(net.Conv(image(net, 1, 2, 4, 5), net.weights(3, 2, 1, 1)), 0.03, 7)
    x = net.qdq(net.Pad(net.Transpose(x, perm=[0, 2, 3, 1]), np.array([0, 1, 0, 0, 0, 2, 3, 0])), 0.03, 7)
    x = net.Conv(net.Transpose(x, perm=[0, 3, 1, 2]), net.weights(3, 3, 2, 2), pads=[0, 1, 0, 0])
    x = net.Pad(net.qdq(x, 0.03), np.array([0, 0, 1, 1] * 2), 0.6)
    net.qdq(net.Conv(net.qdq(x, 0.03), net.weights(3, 3, 2, 2)), 0.03)


def attention(net, batch, project, settle):
    tokens, heads, width = 5, 2, 3
    x = settle(net.input(net.normal(batch, tokens, heads * width)))

    def head(order):
        split = settle(net.Reshape(settle(project(x)), np.array([batch, tokens, heads, width])))
        return settle(net.Transpose(split, perm=order))

    scores = settle(net.MatMul(head([0, 2, 1, 3]), head([0, 2, 3, 1])))
    context = settle(net.MatMul(settle(net.Softmax(scores)), head([0, 2, 1, 3])))
    merged = net.Reshape(net.Transpose(context, perm=[0, 2, 1, 3]), np.array([batch, tokens, -1]))
    settle(net.Add(settle(project(merged)), x))


@case(layers=8, host=["Softmax"], lists=2)
def float_attention_with_a_batch(net):
    attention(net, 2, lambda x: net.Add(net.MatMul(x, net.normal(6, 6)), net.normal(6)), lambda x: x)


@case(layers=6, host=["Softmax"], lists=2)
def quantized_attention(net):
    attention(net, 1, lambda x: net.MatMul(x, net.weights(6, 6, axis=1)), lambda x: net.qdq(x, 0.04, -6))


@case(layers=2)
def attention_with_one_wide_head_of_unsigned_bytes(net):
    v = net.qdq(net.MatMul(image(net, 3, 2), net.weights(2, 72, axis=1)), 0.03, 131, np.uint8)
    net.qdq(net.MatMul(image(net, 2, 3), v), 0.05)


@case(layers=4)
def slices_of_a_result_are_views(net):
    x = net.MatMul(net.input(net.normal(1, 40, 4)), net.normal(4, 9))
    q, k, v = net.Split(x, outputs=3, axis=-1, num_outputs=3)
    scores = net.MatMul(q, net.Transpose(k, perm=[0, 2, 1]))
    some = net.Slice(v, np.array([-30]), np.array([2**62]), np.array([1]), np.array([4]))
    last = net.Gather(x, np.array(-1), axis=1)
    return scores, net.MatMul(some, net.normal(3, 2)), net.Gemm(last, net.normal(9, 2))


@case(layers=2, host=["Transpose", "Copy"], lists=2)
def the_host_copies_what_strides_cannot_read(net):
    x = net.MatMul(net.input(net.normal(4, 3)), net.normal(3, 5))
    net.MatMul(net.Transpose(x), net.normal(4, 2))


@case(layers=2, host=["Tanh"], lists=2)
def weights_may_be_computed(net):
    x = net.input(net.normal(2, 2, 3, 3))
    net.Conv(x, net.Tanh(net.Conv(x, net.normal(2, 2, 2, 2))))


@case(layers=7)
def a_quantized_transposed_conv_with_a_phase_of_bias_alone(net):
    x = net.qdq(net.Conv(image(net, 2, 2, 3, 4), net.weights(4, 2, 1, 1)), 0.03, 9)
    weights = net.weights(4, 3, 2, 3, axis=1)
    x = net.ConvTranspose(x, weights, net.normal(6), group=2, strides=[3, 2], pads=[1, 2, 0, 1])
    net.qdq(net.Relu(x), 0.02, -128)


@case(layers=3, host=["Cast+Mul", "Sigmoid"])
def zero_points_by_filter_split_a_layer(net):
    zeros = np.array([3, 3, 200, 200, 200, 0], np.uint8)
    weights = net.DequantizeLinear(
        net.bytes(6, 2, 2, 2, dtype=np.uint8), np.full(6, 0.002, "f"), zeros, axis=0
    )
    net.Sigmoid(net.Conv(image(net, 1, 2, 4, 4, zero=130, dtype=np.uint8), weights, **PAD))


@case(layers=1, host=["DynamicQuantizeLinear", "Cast", "Mul"])
def dynamic_quantization_sets_its_zero_point_in_the_run(net):
    x, scale, zero = net.DynamicQuantizeLinear(net.input(net.normal(2, 3, 7) + 1), outputs=3)
    net.Mul(net.Cast(net.MatMulInteger(x, net.bytes(7, 4), zero), to=1), scale)


@case(layers=3)
def qoperator_models_fuse_too(net):
    zero, none = np.uint8(120), np.zeros(4, np.int8)
    x = net.input(net.bytes(1, 4, 6, 6, dtype=np.uint8))
    bias = net.rng.integers(-9000, 9000, 4).astype(np.int32)
    scales = np.linspace(0.001, 0.002, 4, dtype="f")
    y = net.QLinearConv(x, 0.02, zero, net.bytes(4, 4, 3, 3), scales, none, 0.03, np.uint8(99), bias, **PAD)
    y = net.QLinearAdd(y, 0.03, np.uint8(99), x, 0.02, zero, 0.05, zero, **MS)
    y = net.Flatten(net.MaxPool(y, kernel_shape=[2, 2], strides=[2, 2]))
    net.QGemm(y, 0.05, zero, net.bytes(4, 36), scales, none, bias, 0.04, zero, transB=1, **MS)


@case(layers=1)
def an_input_may_be_a_gemms_bias_too(net):
    x = net.input(net.normal(3, 4))
    net.Gemm(x, net.normal(4, 4), x)


def dead_channels(net, depth):
    """Their biases only just fit int32. The second is far below its clip."""
    scales, limit = np.float32([1e-8, 1e-5, 0.002]), 2**31 - 9
    weights = net.DequantizeLinear(net.bytes(3, depth, 2, 2), scales, np.zeros(3, np.int8), axis=0)
    bias = net.DequantizeLinear(np.int32([limit, -limit, 77]), scales * np.float32(0.03), axis=0)
    net.qdq(net.Conv(image(net, 1, depth, 3, 3), weights, bias), 0.01)


@case(layers=1)
def a_dead_channels_bias_is_given_room(net):
    dead_channels(net, 4)


@case(layers=1, host=["Cast+Mul+Add"])
def the_host_adds_a_bias_that_has_no_room(net):
    dead_channels(net, 2000)


@case(layers=1, host=["Add"])
def a_gain_past_the_limit_is_not_fused(net):
    x = image(net, 3, 4)
    net.qdq(net.Add(net.qdq(net.MatMul(x, net.weights(4, 4, axis=1)), 0.03), x), 0.0003)


@case(layers=1, host=["Cast+Mul", "Mul"])
def a_negative_factor_is_not_fused(net):
    net.Mul(net.MatMul(image(net, 3, 4), net.weights(4, 2, axis=1)), np.array([1, -1], "f"))
    net.qdq(net.nodes[-1].output[0], 0.03)


@case(layers=1, host=["Reshape"])
def shape_arithmetic_is_folded(net):
    x = net.input(net.normal(3, 2, 4), ["batch", 2, 4])
    rows = net.Unsqueeze(net.Gather(net.Shape(x), np.array(0)), np.array([0]))
    x = net.Reshape(x, net.Concat(rows, np.array([-1]), axis=0))
    net.Relu(net.Dropout(net.MatMul(x, net.Transpose(net.Neg(net.normal(5, 8))))))


@case(layers=1, host=["Compress", "MatMul"])
def a_shape_that_depends_on_data_stays_on_the_host(net):
    x = net.MatMul(net.input(net.normal(4, 3)), net.normal(3, 3))
    net.MatMul(net.Compress(x, net.input(np.array([True, False, True, True])), axis=0), net.normal(3, 2))


@pytest.mark.parametrize("name", CASES)
def test_a_model_is_shared_out_and_gives_onnxruntimes_answer(accelerator, name):
    (build, shares), net = CASES[name], Net()
    model = net.model(*(build(net) or ()))
    result = run_by_layer(accelerator, model, net.feeds)
    transposers = [row for row in result.layers if ":Transpose" in row.layer.name]
    assert bool(transposers) == ("attention" in name and accelerator.hw.fabric == "mavec")
    assert (len(result.layers) - len(transposers), host_ops(result), result.lists) == shares


def random_transposed_conv(net):
    def pick(low, high, count):
        return net.rng.integers(low, high + 1, count).tolist()

    rank, groups, channels, filters = pick(1, 2, 4)
    sizes, kernel, strides, dilations = (pick(1, high, rank) for high in (4, 4, 3, 3))
    room = [(n - 1) * s + (k - 1) * d for n, k, s, d in zip(sizes, kernel, strides, dilations, strict=True)]
    pads = [pick(0, each // 2, 1)[0] for each in room * 2]
    extra = [pick(0, stride - 1, 1)[0] for stride in strides]
    x, w = (
        net.input(net.normal(2, groups * channels, *sizes)),
        net.normal(groups * channels, filters, *kernel),
    )
    keys = {"strides": strides, "dilations": dilations, "pads": pads, "output_padding": extra}
    if (form := net.rng.integers(6)) == 0:
        keys |= {
            "pads": None,
            "output_shape": [each + 1 - cut for each, cut in zip(room, pads, strict=False)],
        }
    elif form < 3:
        keys |= {"pads": None, "output_padding": None, "auto_pad": ("SAME_UPPER", "SAME_LOWER")[form - 1]}
    net.ConvTranspose(x, w, net.normal(groups * filters), group=groups, **keys)


def random_conv_and_pool(net):
    def pick(low, high):
        return net.rng.integers(low, high + 1, rank).tolist()

    def window(op, *inputs, kernel, **keys):
        if net.rng.random() < 0.3 and "dilations" not in keys:
            keys |= {
                "auto_pad": net.rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]).item(),
                "ceil_mode": None,
            }
            keys["strides"] = np.minimum(pick(1, 2), kernel).tolist()
        else:
            keys |= {"pads": net.rng.integers(0, kernel * 2).tolist(), "strides": pick(1, 2)}
        return settle(getattr(net, op)(*inputs, kernel_shape=kernel, **keys))

    def settle(x):
        return net.qdq(x, 0.0311, net.rng.integers(100, 150), np.uint8) if is_quantized else x

    (rank, groups, channels, filters), is_quantized = (
        net.rng.integers(1, 3, 4).tolist(),
        net.rng.random() < 0.5,
    )
    x, kernel = settle(net.input(net.normal(2, groups * channels, *pick(10, 12)))), pick(1, 3)
    weights = net.weights(groups * filters, channels, *kernel)
    keys = {"dilations": pick(1, 2)} if net.rng.random() < 0.5 else {}
    x = window("Conv", x, weights, net.normal(groups * filters), kernel=kernel, group=groups, **keys)
    keys = {"count_include_pad": int(net.rng.random() < 0.8)} if net.rng.random() < 0.5 else {}
    window("AveragePool" if keys else "MaxPool", x, kernel=pick(1, 3), ceil_mode=net.rng.integers(2), **keys)


def random_batched_product(net):
    batch, (m, n, k) = net.rng.integers(1, 4, net.rng.integers(0, 4)), net.rng.integers(1, 5, 3)

    def operand(*matrix):
        """From a layer, through a random transposition."""
        shape = [
            *(size if net.rng.random() < 0.7 else 1 for size in batch[net.rng.integers(0, 2) :]),
            *matrix,
        ]
        order = net.rng.permutation(len(shape))
        stored = [shape[axis] for axis in np.argsort(order)]
        made = net.MatMul(net.input(net.normal(*stored[:-1], 2)), net.normal(2, stored[-1]))
        return net.Transpose(made, perm=order.tolist())

    net.MatMul(operand(m, k), operand(k, n))


@pytest.mark.parametrize("build", [random_conv_and_pool, random_transposed_conv, random_batched_product])
@pytest.mark.parametrize(
    "seeds", [range(6), pytest.param(range(6, 150), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_random_geometry(accelerator, build, seeds):
    for seed in seeds:
        build(net := Net(seed))
        assert not any(node.macs for node in run_by_layer(accelerator, net.model(), net.feeds).host)


def test_a_transposed_convolution_may_ask_for_an_output_smaller_than_its_input(accelerator):
    net = Net()
    net.ConvTranspose(net.input(net.normal(1, 2, 4, 4)), net.normal(2, 3, 3, 2), output_shape=[6, 3])
    (output,) = run_by_layer(accelerator, net.model(), net.feeds).outputs.values()
    assert output.shape == (1, 3, 6, 3)


def test_zero_points_may_differ_by_batch_row_and_column(accelerator):
    net = Net()
    a, b = net.bytes(2, 1, 3, 5), net.bytes(2, 5, 4, dtype=np.uint8)
    rows, columns = np.int8([[1, 1, -7], [2, 2, 2]]).reshape(2, 1, 3, 1), np.uint8([9, 9, 200, 200])
    net.MatMulInteger(net.input(a), b, rows, columns)
    result = accelerator.run(net.model(), net.feeds)
    np.testing.assert_array_equal(
        *result.outputs.values(), (a.astype(int) - rows) @ (b.astype(int) - columns)
    )
    assert (len(result.layers), result.host) == (6, ())


def test_an_infinity_in_a_second_operand_stays_in_its_column(accelerator):
    net = Net()
    v = net.MatMul(net.input(net.normal(3, 2)), net.normal(2, 8))
    net.MatMul(net.input(abs(net.normal(2, 3))), net.Add(v, np.float32([np.inf, *[0] * 7])))
    (got,) = accelerator.run(net.model(), net.feeds).outputs.values()
    assert (got[:, 0] == np.inf).all() and np.isfinite(got[:, 1:]).all()


def test_a_transposed_conv_multiplies_no_inserted_zeros():
    net = Net()
    net.ConvTranspose(net.input(net.normal(1, 8, 10, 10)), net.normal(8, 4, 2, 2), strides=[2, 2])
    assert gridfold.solve(net.model()).macs == 8 * 10 * 10 * 4 * 2 * 2


def test_a_dataflow_binds_the_layers_that_can_obey_it():
    quantized_attention(net := Net())
    with gridfold.Accelerator(INT8[0], overrides=INT8[1]) as live:
        result = run_by_layer(live, net.model(), net.feeds, dataflow="os")
    assert sorted(row.solution.mapping.flow for row in result.layers) == ["is", *["os"] * 5]
