"""Each of MXNet's operators against MXNet itself, through the same C calls."""

import itertools

import numpy as np
import pytest
from support.symbols import Symbol, assert_near, normal

from bench.predict_api import run_once, smalti_library

pytestmark = pytest.mark.heavy

CASES = []


def case(ops, *inputs, outputs=1, **attributes):
    """One for each operator and for each choice among the attributes that are lists."""
    choices = [value if isinstance(value, list) else [value] for value in attributes.values()]
    for op, values in itertools.product(ops.split(), itertools.product(*choices)):
        chosen = {k: v for k, v in zip(attributes, values, strict=True) if v is not ...}
        label = "-".join([op, *(f"{k}={v}".replace(" ", "") for k, v in chosen.items())])
        CASES.append(pytest.param(op, inputs, outputs, chosen, id=label))


def floats(*values):
    return np.array(values, np.float32)


def uniform(*shape, low=0.0, high=1.0):
    return np.random.default_rng(shape).uniform(low, high, shape).astype(np.float32)


BOTH = [True, False]
IMAGE, SERIES, CUBE, MATRIX = normal(2, 4, 9, 8), normal(2, 4, 11), normal(2, 3, 4), normal(3, 5)
# Whole numbers and halves, so that there are ties, zeros and halfway cases.
STEPS, OTHER_STEPS = np.round(CUBE * 2) / 2, np.round(normal(2, 3, 4, seed=1) * 2) / 2

# An attribute that is ... is left out, for its default.
case(
    "Convolution Convolution_v1", IMAGE, normal(6, 4, 3, 3), normal(6), kernel=(3, 3), num_filter=6
)
case(
    "Convolution",
    IMAGE,
    normal(6, 2, 3, 2),
    kernel=(3, 2),
    num_filter=6,
    num_group=2,
    no_bias=True,
    stride=[..., (2, 1)],
    pad=(1, 2),
    dilate=["()", (1, 2)],
    layout="NCHW",
)
case(
    "Convolution", SERIES, normal(6, 4, 3), normal(6), kernel=["(3,)", "3"], num_filter=6, pad=(1,)
)
case(
    "Deconvolution",
    IMAGE,
    normal(4, 3, 4, 3),
    kernel=(4, 3),
    num_filter=6,
    num_group=2,
    stride=(2, 3),
    pad=[..., (1, 1)],
    adj=[..., (1, 2)],
)
case(
    "Deconvolution",
    IMAGE,
    normal(4, 5, 3, 3),
    normal(5),
    kernel=(3, 3),
    num_filter=5,
    no_bias=False,
    stride=(2, 2),
    target_shape=[(18, 16), (17, 14), (0, 0)],
)
case("Deconvolution", SERIES, normal(4, 2, 3), kernel=(3,), num_filter=2, stride=(2,))
# With a stride too, MXNet's own kernel is wrong, and disagrees with its oneDNN one.
case("Deconvolution", IMAGE, normal(4, 2, 3, 3), kernel=(3, 3), num_filter=2, dilate=(2, 2))
case("FullyConnected", IMAGE, normal(5, 288), normal(5), num_hidden=5)
case("FullyConnected", CUBE, normal(5, 4), normal(5), num_hidden=5, flatten=False)
case("FullyConnected", MATRIX, normal(2, 5), num_hidden=2, no_bias=True)

STATISTICS = (*normal(3, 4), uniform(4, low=0.001, high=0.01))
case("BatchNorm BatchNorm_v1", IMAGE, *STATISTICS, fix_gamma=[..., False], eps=[..., 2e-5])
case("_contrib_SyncBatchNorm", IMAGE, *STATISTICS, key="bn", ndev=1)
case("BatchNorm", normal(3, 4), *STATISTICS, fix_gamma=False, use_global_stats=True)
case("BatchNorm", CUBE, *STATISTICS, axis=[2, -1], fix_gamma=False)
case("InstanceNorm", IMAGE, *normal(2, 4), eps=[..., 0.1])
case("LayerNorm", normal(4, 4, 4), *normal(2, 4), axis=[..., 0, 1, 2])
case("L2Normalization", IMAGE, mode=[..., "channel", "spatial"], eps=[..., 0.5])
case("LRN", IMAGE * 20, nsize=3, knorm=[..., 1], alpha=[..., 0.01])

for kernel, stride, pad in [(2, 2, 0), (3, 2, 0), (3, 2, 1), (2, 2, 1), (3, 3, 1), (3, 1, 1)]:
    window = {"kernel": (kernel,) * 2, "stride": (stride,) * 2, "pad": (pad,) * 2}
    case(
        "Pooling",
        IMAGE,
        pool_type=["max", "avg", "sum"],
        pooling_convention=[..., "full"],
        **window,
    )
case(
    "Pooling",
    IMAGE,
    pool_type="avg",
    count_include_pad=False,
    kernel=(3, 3),
    stride=(2, 2),
    pad=(1, 1),
    pooling_convention=["valid", "full"],
)
case("Pooling", IMAGE, pool_type="lp", p_value=[1, 2, 3], kernel=(2, 3))
case("Pooling", IMAGE, pool_type=["max", "avg", "sum"], global_pool=True, kernel=[..., (2, 2)])
case("Pooling", SERIES, pool_type="max", kernel=(3,), stride=(2,), pooling_convention="full")
case("Pooling_v1", IMAGE, pool_type=["max", "avg"], kernel=(3, 3), stride=(2, 2))
case("_contrib_AdaptiveAvgPooling2D", IMAGE, output_size=[..., 1, 3, (4, 5), (12, 3)])

case("Activation", CUBE, act_type=["relu", "sigmoid", "tanh", "softrelu", "softsign"])
case("LeakyReLU", CUBE, act_type=[..., "elu", "selu", "gelu", "rrelu"], slope=[..., 0.1])
for x, gamma in [(normal(2, 4, 4, 4), normal(4)), (MATRIX, normal(5)), (IMAGE, normal(1))]:
    case("LeakyReLU", x, gamma, act_type="prelu")
case("Dropout", CUBE, p=0.3)
case("softmax log_softmax softmin", CUBE, axis=[..., 1], temperature=[..., "None", 2.5])
case("SoftmaxActivation", IMAGE, mode=[..., "channel"])
case("SoftmaxOutput Softmax", MATRIX, "label")
case("SoftmaxOutput", CUBE, "label", multi_output=BOTH)
case("SoftmaxOutput", CUBE, "label", preserve_shape=True)
case("LinearRegressionOutput LogisticRegressionOutput MAERegressionOutput", MATRIX, "label")
case("SVMOutput", MATRIX, "label")
case("_copy identity BlockGrad stop_gradient MakeLoss make_loss", CUBE)

case("UpSampling", IMAGE, scale=[2, 3], sample_type="nearest", num_args=1)
case(
    "UpSampling",
    normal(1, 2, 6, 6),
    normal(1, 2, 3, 3),
    scale=2,
    sample_type="nearest",
    num_args=2,
    multi_input_mode=["concat", "sum"],
)
for scale, side in [(2, 4), (3, 5)]:
    case(
        "UpSampling",
        IMAGE,
        normal(4, 1, side, side),
        scale=scale,
        sample_type="bilinear",
        num_filter=4,
        num_args=2,
    )
case("_contrib_BilinearResize2D", IMAGE, height=[14, 1], width=5, align_corners=[..., False])
case("_contrib_BilinearResize2D", IMAGE, scale_height=1.5, scale_width=0.7)
case("_contrib_BilinearResize2D", IMAGE, normal(2, 1, 5, 13), mode="like")
case("Crop", IMAGE, normal(2, 1, 4, 5), num_args=2, offset=[..., (2, 1)])
case("Crop", IMAGE, num_args=1, h_w=(4, 5), center_crop=BOTH)

case("Reshape reshape", CUBE, shape=[(6, 4), (4, 0, 2), (0, -1), (2, -2), (-3, 0), (-4, 1, -1, -2)])
case("Reshape", CUBE, shape=[(-1, 0), (0, -3), (-2, 4)], reverse=True)
case("Reshape", CUBE, shape=[(0, -4, -1, 3, 0), (-1,), (-3, -2), (0, 0, 0, 1)])
case("Reshape", CUBE, shape="()", target_shape=(4, 0))
case("Reshape", CUBE, target_shape=(7, 0, 2), keep_highest=True)
case("Flatten flatten", CUBE)
case("reshape_like", CUBE, normal(6, 4))
case("expand_dims", CUBE, axis=[0, 2, -1])
case("squeeze", normal(1, 3, 1), axis=[..., 0, (0, -1)])
case("squeeze", normal(1, 1))
case("transpose", CUBE, axes=[..., "()", (1, 2, 0)])
case("SwapAxis", CUBE, dim1=[..., 1], dim2=[2, -1])
case("depth_to_space space_to_depth", normal(1, 8, 4, 6), block_size=2)
case("Concat concat", CUBE, STEPS, num_args=2, dim=[..., 0, -1])
case("stack", CUBE, STEPS, num_args=2, axis=[..., 2, -1])
case("SliceChannel split", IMAGE, outputs=2, num_outputs=2, axis=[..., -1])
case("SliceChannel", CUBE, outputs=3, num_outputs=3, squeeze_axis=True)
case("slice_axis", CUBE, axis=[1, -1], begin=[0, -2], end=[-1, "None"])
case("slice crop", CUBE, begin="(None, 1)", end="(1, None)")
case("slice", CUBE, begin="(0, None, 3)", end="(2, None, 0)", step="(None, -1, -2)")
case("slice_like", IMAGE, normal(1, 2, 3, 4), axes=[..., (2, 3), (-1,)])
case("slice_like", IMAGE, normal(1, 2), axes=(1,))
case("reverse", CUBE, axis=[1, (0, 2)])
case(
    "Pad pad",
    IMAGE,
    mode=["constant", "edge", "reflect"],
    pad_width=(0, 0, 0, 0, 1, 2, 3, 4),
    constant_value=1.5,
)
case("tile", MATRIX, reps=[(2,), (2, 3), (2, 1, 2)])
case("repeat", CUBE, repeats=[1, 3], axis=[..., 1, -1])
case("broadcast_to", normal(2, 1, 4), shape=(0, 3, 4))
case("broadcast_axis", normal(1, 3, 1), axis=(0, 2), size=(2, 5))
case("broadcast_like", normal(2, 1, 4), CUBE)
case("zeros_like ones_like shape_array", CUBE)
case("Cast cast", CUBE * 9, dtype=["int32", "float64", "int8", "float32"])
case("_arange", start=[0, 1.5], stop=7, step=[..., 0.7], repeat=[..., 2])
case("_arange", start=4, stop="None", dtype=["float32", "int32"])
case("_zeros _ones", shape=(2, 3), dtype="float32")
case("_full", shape=(2, 3), value=1.5, dtype="float32")

case("abs ceil floor round sign negative square relu sigmoid tanh softsign erf exp", STEPS)
case("sin cos tan sinh cosh arctan arcsinh logical_not hard_sigmoid", STEPS)
case("log sqrt rsqrt reciprocal arcsin arccos arctanh", uniform(3, 4, low=0.1, high=0.9))
case("arccosh", uniform(3, 4, low=1.1, high=5))
case("clip", CUBE, a_min=-0.5, a_max="1")
case(
    "elemwise_add _Plus _plus _add elemwise_sub _Minus _minus _sub elemwise_mul _Mul _mul",
    CUBE,
    STEPS,
)
case("elemwise_div _Div _div", STEPS, CUBE)
case("_power broadcast_power", uniform(2, 3, 4), CUBE)
case("add_n ElementWiseSum", CUBE, STEPS, OTHER_STEPS, num_args=3)
COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]
for name in ["maximum", "minimum", "mod", *COMPARISONS]:
    case(f"_{name}", STEPS, OTHER_STEPS)
    case(f"broadcast_{name}", STEPS, OTHER_STEPS[:1, :, :1])
    case(f"_{name}_scalar", STEPS, scalar=[0.5, -1])
for name in ["logical_and", "logical_or", "logical_xor"]:
    case(f"_{name} broadcast_{name}", STEPS, OTHER_STEPS)
    case(f"_{name}_scalar", STEPS, scalar=[0, 2])
case(
    "broadcast_add broadcast_plus broadcast_sub broadcast_minus broadcast_mul broadcast_div",
    CUBE,
    normal(1, 3, 1),
)
case(
    "_plus_scalar _minus_scalar _rminus_scalar _mul_scalar _div_scalar _rdiv_scalar",
    CUBE,
    scalar=1.5,
)
case("_PlusScalar _MinusScalar _RMinusScalar _MulScalar _DivScalar _RDivScalar", CUBE, scalar="6")
case("_MaximumScalar _MinimumScalar _rpower_scalar _rmod_scalar", CUBE, scalar=0.7)
case("_power_scalar", uniform(3, 4), scalar=[2, 0.5, -1.5])
case("_mul_scalar _plus_scalar", (CUBE * 9).astype(np.int32), scalar=3)
case("where", STEPS, CUBE, OTHER_STEPS)
case("where", floats(0, 2), CUBE, STEPS)
case("batch_dot", normal(2, 4, 4), normal(2, 4, 4, seed=1), transpose_a=BOTH, transpose_b=BOTH)

case("sum mean max min prod", CUBE, axis=[..., 1, (0, -1)], keepdims=[..., True])
case("sum max", CUBE, axis=[1, (0, 1, 2)], exclude=True)
case("sum", normal(5), axis=0)
case("norm", CUBE, ord=[..., 1], axis=[..., 1])
case("argmax argmin", STEPS, axis=[1, -1], keepdims=[..., True])
case("topk", CUBE, k=[..., 2, 0], axis=[..., 1], ret_typ=[..., "value"])
case("topk", CUBE, outputs=2, k=3, ret_typ="both", is_ascend=True, axis=[-1, "None"])
case("topk", CUBE, k=2, dtype="int32")
case("sort argsort", CUBE, axis=[..., 0], is_ascend=[..., False])
case("take", CUBE, floats([0, 5.5], [-2, 1.9]), axis=[..., 2], mode=[..., "wrap"])
case("pick", MATRIX, floats(4, 9, -1), keepdims=BOTH, mode=[..., "wrap"])
case("pick", MATRIX, floats([1, 0, 2, 7, 1]), axis=0, keepdims=True)
case("Embedding", floats([0, 2], [1, 2]), MATRIX, input_dim=3, output_dim=5)
case("_contrib_index_copy", normal(5, 3), floats(0, 4, 2), normal(3, 3))
case("_contrib_index_copy", normal(5, 3, 2), np.array([3], np.int64), normal(1, 3, 2))


def boxes(*shape, scale=1.0):
    corner = uniform(*shape, 2, high=0.6)
    return np.concatenate([corner, corner + 0.2 + uniform(1, *shape, 2, high=0.2)[0]], -1) * scale


# Class, score and box. Scores are rounded, for ties.
DETECTED = np.concatenate(
    [np.floor(uniform(2, 60, 1, high=3)), np.round(uniform(1, 2, 60, 1)[0], 1), boxes(2, 60)], -1
)
case("_contrib_box_nms", DETECTED, id_index=[..., 0], topk=[..., 20], valid_thresh=[..., 0.35])
case(
    "_contrib_box_nms",
    DETECTED,
    id_index=0,
    background_id=1,
    force_suppress=BOTH,
    overlap_thresh=0.2,
)
case("_contrib_box_nms", DETECTED, in_format=["corner", "center"], out_format=["corner", "center"])
case("_contrib_box_nms", DETECTED[0, :, ::-1][:, [2, 3, 0, 1, 4]], coord_start=0, score_index=4)
case("_contrib_box_nms", DETECTED, topk=0)
case(
    "_contrib_box_decode",
    normal(2, 9, 4),
    boxes(1, 9),
    format=[..., "corner"],
    clip=[..., 0.1],
    std0=0.1,
    std1=0.3,
    std2=0.2,
    std3=0.4,
)
case("_contrib_MultiBoxPrior", IMAGE, sizes=[..., (0.3, 0.7)], ratios=[..., (2, 1, 0.5)], clip=BOTH)
case("_contrib_MultiBoxPrior", IMAGE, steps=(0.1, 0.2), offsets=(0.3, 0.6))
SSD = uniform(2, 4, 50), normal(2, 200), boxes(1, 50)
case(
    "_contrib_MultiBoxDetection",
    *SSD,
    threshold=[..., 0.7],
    nms_topk=[..., 10],
    force_suppress=BOTH,
)
case(
    "_contrib_MultiBoxDetection", *SSD, clip=False, nms_threshold=[0.2, -1], variances=(1, 1, 1, 1)
)
REGIONS = np.concatenate([floats([0], [1], [1]), boxes(3, scale=16)], -1)
case("ROIPooling", IMAGE, REGIONS, pooled_size=(2, 3), spatial_scale=0.5)
case(
    "_contrib_ROIAlign",
    IMAGE,
    REGIONS,
    pooled_size=(2, 3),
    spatial_scale=0.5,
    aligned=BOTH,
    sample_ratio=[..., 2],
)
RPN = uniform(2, 12, 8, 9), normal(2, 24, 8, 9) / 4, floats([128, 144, 1], [120, 130, 0.5])
SETTINGS = {"scales": (2, 4), "rpn_pre_nms_top_n": 100, "rpn_post_nms_top_n": [20, 100]}
case("_contrib_Proposal", *(x[:1] for x in RPN), **SETTINGS)
case("_contrib_MultiProposal", *RPN, outputs=2, output_score=True, threshold=0.5, **SETTINGS)
for mode, gates in {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}.items():
    for layers, ways in [(1, 1), (2, 1), (3, 2)]:
        size = ways * gates * 5 * (4 + 5 + 2 + (layers - 1) * (ways * 5 + 5 + 2))
        states = [normal(layers * ways, 3, 5, seed=seed) for seed in range(1 + (mode == "lstm"))]
        cell = {"mode": mode, "state_size": 5, "num_layers": layers, "bidirectional": ways == 2}
        operands = [CUBE, normal(size) / 3, *states]
        case("RNN", *operands, **cell)
        case("RNN", *operands, outputs=1 + len(states), state_outputs=True, p=0.5, **cell)


def files(op, inputs, outputs, attributes, fed):
    """The first `fed` inputs are given on each run, and the rest are stored."""
    s, feeds, operands = Symbol(), {}, []
    for position, value in enumerate(inputs):
        if isinstance(value, str):
            value = s.variable(value)
        elif position < fed and not ("BatchNorm" in op and position > 2):
            feeds[f"data{position}"] = value
            value = s.variable(f"data{position}")
        operands.append(value)
    node = s.op(op, *operands, **attributes)[0]
    return s.json(*([node, output, 0] for output in range(outputs))), s.params(), feeds


@pytest.mark.parametrize(("op", "inputs", "outputs", "attributes"), CASES)
def test_operator_matches_mxnet(mxnet_outputs, op, inputs, outputs, attributes):
    expected = mxnet_outputs(*files(op, inputs, outputs, attributes, len(inputs)))
    for fed in {1, len(inputs)}:
        actual = run_once(smalti_library(), *files(op, inputs, outputs, attributes, fed))
        for ours, theirs in zip(actual, expected, strict=True):
            assert ours.dtype == theirs.dtype
            assert_near(ours, theirs)
