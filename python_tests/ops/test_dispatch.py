"""The rules that every operator has, and those of the operators with no derivative."""

import cv2
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import get_first_incompatible_cudagraph_node
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.functional import normalize
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from gsst.ops.gcfm import gcfm_loss
from gsst.ops.library import operator_names
from gsst.ops.match import match_prepared, prepare_keys
from python_tests.ops.dense_rasterizer import dense_rasterize
from python_tests.ops.differentiable_cases import CASES
from python_tests.ops.rasterizer_scenes import convert, images_and_gradients, random_scene, relative_error
from python_tests.ops.test_gcfm import dense_loss

pytestmark = pytest.mark.slow  # the same for every back end and SIMD level
ops = torch.ops.gsst


def test_no_operator_is_left_to_torchs_fallbacks():
    """They give a zero gradient with a warning, and cannot batch a list of tensors."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    assert len(operator_names()) > 25
    for name in (f"gsst::{name}" for name in operator_names()):
        assert has_kernel(name, "Autograd") or has_kernel(name, "CompositeImplicitAutograd"), name
        assert has_kernel(name, "FuncTorchBatched"), name


@pytest.mark.parametrize(
    ("wanted", "colors", "parts"),
    [("colors", (4, 3), (False, True)), ("means", (3,), (True, False)), ("means", (4, 3), (True, True))],
)
def test_blending_skips_the_gradients_that_nothing_reads(wanted, colors, parts):
    seen = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if operator is ops._blend_backward.default:
                seen.append(arguments[-2:])
            return operator(*arguments, **keywords or {})

    with Watch():
        images_and_gradients(ops.rasterize, random_scene(count=5, colors=colors), wanted={wanted})
    assert seen == [parts]


def test_one_graph_serves_every_image_size():
    scene, counter = (
        random_scene(count=8, cameras=1, width=12, height=9),
        CompileCounterWithBackend("aot_eager"),
    )
    compiled = torch.compile(lambda **inputs: ops.rasterize(**inputs), fullgraph=True, backend=counter)
    for step in range(10):
        resized = scene | {"width": 5 + 3 * step, "height": 14 - step}
        actual, expected = (images_and_gradients(run, resized) for run in (compiled, dense_rasterize))
        assert all(relative_error(actual[name], expected[name]) < 1e-3 for name in actual)
    assert counter.frame_count == 2  # the first size, then all others


def test_an_exported_renderer_takes_its_size_from_a_tensor():
    scene = random_scene(count=8, cameras=1)

    class Render(torch.nn.Module):
        def forward(self, photo):
            return ops.rasterize(**scene | {"height": photo.shape[0], "width": photo.shape[1]})[0]

    any_size = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)]
    program = torch.export.export(Render(), (torch.zeros(5, 6),), dynamic_shapes=any_size)
    image = program.run_decompositions().module()(torch.zeros(20, 17))
    assert relative_error(image, dense_rasterize(**scene | {"height": 20, "width": 17})[0]) < 1e-4


@pytest.mark.parametrize(
    ("name", "waits"), [("rasterize", True), ("voxel_stats", True), ("l1_ssim", False), ("gcfm_loss", False)]
)
def test_the_compiler_keeps_what_waits_out_of_cuda_graphs(name, waits):
    case = CASES[name]()
    graph = make_fx(torch.func.grad(case.loss))(*case.inputs)
    assert (get_first_incompatible_cudagraph_node(graph) is not None) == waits


def test_autocast_renders_in_float32_and_leaves_float64():
    scene = random_scene(count=8)
    halves, doubles = (convert(scene, change) for change in (torch.Tensor.bfloat16, torch.Tensor.double))
    with torch.autocast("cpu"):
        from_halves, from_doubles = ops.rasterize(**halves), ops.rasterize(**doubles)
    assert_close(from_halves, ops.rasterize(**convert(halves, torch.Tensor.float)), rtol=0, atol=0)
    assert_close(from_doubles, dense_rasterize(**doubles))


def test_row_weights_may_come_from_autocast():
    maps, keys, weights = torch.randn(300, 4), torch.randn(6, 4), torch.rand(300).bfloat16()
    with torch.autocast("cpu"):
        loss = gcfm_loss(maps, prepare_keys(keys), weights=weights)
    assert_close(loss, dense_loss([maps], [keys], weights=weights).float())


def test_canny_under_vmap_and_autocast_has_no_derivative():
    images = torch.rand(2, 9, 12).bfloat16().requires_grad_()
    with torch.autocast("cpu"):
        edges = torch.vmap(lambda image: ops.canny(image, 200, 600))(images)
    assert not edges.requires_grad
    for image, actual in zip(images.detach().float(), edges, strict=True):
        assert_close(actual, torch.from_numpy(cv2.Canny((255 * image).byte().numpy(), 200, 600)) / 255)


@pytest.mark.parametrize(
    "match", [ops.cosine_match, lambda rows, keys: match_prepared(rows, prepare_keys(keys))]
)
def test_matching_under_vmap(match):
    queries, keys = torch.randn(3, 7, 5), torch.randn(3, 9, 5)
    cosines = normalize(queries, dim=2) @ normalize(keys, dim=2).mT
    assert_close(torch.vmap(match)(queries, keys), (cosines.argmax(2), cosines.argmin(2)))


def test_vmap_says_what_it_cannot_stack():
    clouds = torch.stack([torch.zeros(3, 3), torch.eye(3)])
    fuse = torch.vmap(lambda points: ops.voxel_fuse(points, points, torch.zeros(3), 0.5))
    with pytest.raises(RuntimeError, match="same number of voxels"):
        fuse(clouds)
    with pytest.raises(RuntimeError, match="empty batch"):
        fuse(clouds[:0])


def test_fusing_under_vmap_compiles_to_one_graph():
    case = CASES["voxel_fuse wrapper"]()
    members = [case.inputs, [0.97 * each for each in case.inputs]]
    compiled = torch.compile(torch.vmap(case.loss), fullgraph=True, backend="aot_eager")
    actual = compiled(*map(torch.stack, zip(*members, strict=True)))
    assert_close(actual, torch.stack([case.model_loss(*member) for member in members]), rtol=1e-5, atol=0)


def adam_step(parameter, gradient, mean, square, step=1):
    ops.adam_step(parameter, gradient, mean, square, None, None, None, step, 0.1)
    return parameter


def test_adam_under_vmap():
    start, gradient, moments = torch.randn(2, 5), torch.randn(2, 5), torch.zeros(2, 2, 5)
    assert_close(torch.vmap(adam_step)(start.clone(), gradient, *moments), start - 0.1 * gradient.sign())
    with pytest.raises(RuntimeError, match="every tensor that it changes"):
        torch.vmap(adam_step, (None, 0, 0, 0))(start[0], gradient, *moments)


def test_one_graph_serves_every_adam_step():
    parameter, moments, counter = (
        torch.zeros(5),
        (torch.zeros(5), torch.zeros(5)),
        CompileCounterWithBackend("aot_eager"),
    )
    compiled = torch.compile(adam_step, fullgraph=True, backend=counter)
    for step in range(1, 11):
        compiled(parameter, torch.ones(5), *moments, step)
    assert_close(parameter, torch.full((5,), -1.0))
    assert counter.frame_count == 2


def test_adam_refuses_to_be_differentiated():
    parameter, gradient, *moments = (torch.ones(3) for _ in range(4))
    with pytest.raises(NotImplementedError, match="no derivative"):
        adam_step(parameter, gradient.clone().requires_grad_(), *moments)
    with pytest.raises(NotImplementedError, match="no derivative"), forward_ad.dual_level():
        adam_step(parameter, forward_ad.make_dual(gradient, torch.ones(3)), *moments)
    assert parameter.eq(1).all()


def test_autograd_notices_an_adam_step_on_what_it_saved():
    parameter = torch.ones(3, requires_grad=True)
    loss = parameter.square().sum()
    with torch.no_grad():
        adam_step(parameter, torch.ones(3), torch.zeros(3), torch.zeros(3))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
