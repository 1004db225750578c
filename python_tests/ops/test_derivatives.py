"""Every way of differentiating an operator gives the plain model's value or raises. None gives a zero."""

from contextlib import contextmanager
from itertools import product

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from python_tests.ops.differentiable_cases import CASES, energy, small_vgg

# These test Python, which is the same for every back end and SIMD level.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:.*(performance drop|autograd kernel)")]


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]()


def assert_agree(actual, expected):
    for position, (ours, truth) in enumerate(zip(actual, expected, strict=True)):
        assert ours.shape == truth.shape, position
        assert (ours - truth).norm() <= 1e-3 * truth.norm() + 1e-6, position


def gradients(function, inputs, wanted=None):
    wanted = range(len(inputs)) if wanted is None else wanted
    inputs = [each.detach().requires_grad_(i in wanted) for i, each in enumerate(inputs)]
    loss, leaves = function(*inputs).sum(), [inputs[i] for i in wanted]
    if not loss.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(loss, leaves, materialize_grads=True)


def assert_same_gradients(function, case):
    """For all inputs together and for each alone, since a backward pass skips what is not wanted."""
    expected = gradients(case.model_loss, case.inputs)
    assert_agree(gradients(function, case.inputs), expected)
    for i, truth in enumerate(expected):
        assert_agree(gradients(function, case.inputs, [i]), [truth])


def replacing(inputs, position, value):
    return *inputs[:position], value, *inputs[position + 1 :]


def along(function, inputs, position):
    return lambda value: function(*replacing(inputs, position, value))


@contextmanager
def or_refused(what):
    try:
        yield
    except NotImplementedError as error:
        assert str(error).startswith("gsst::") and what in str(error)


def test_forward_mode_is_right_or_refused(case):
    for i, truth in enumerate(gradients(case.model_loss, case.inputs)):
        loss, value = along(case.loss, case.inputs, i), case.inputs[i]
        expected = [truth.double().square().sum()]
        with or_refused("forward-mode"):
            assert_agree([torch.func.jvp(loss, (value,), (truth,))[1]], expected)
        with or_refused("forward-mode"), forward_ad.dual_level(), torch.no_grad():
            tangent = forward_ad.unpack_dual(loss(forward_ad.make_dual(value.clone(), truth))).tangent
            assert_agree([torch.zeros(()) if tangent is None else tangent], expected)


def test_a_tangent_in_the_backward_pass_is_right_or_refused(case):
    inputs = [each.requires_grad_() for each in case.inputs]
    loss = case.loss(*inputs)
    with or_refused("forward-mode"), forward_ad.dual_level():
        one = torch.ones_like(loss)
        (gradient,) = torch.autograd.grad(loss, inputs[-1], forward_ad.make_dual(one, one.clone()))
        assert_agree([forward_ad.unpack_dual(gradient).tangent], gradients(case.model_loss, inputs)[-1:])


def by_autograd(function, inputs, inner, outer):
    inputs = [each.detach().requires_grad_() for each in inputs]
    loss = function(*inputs) + 0 * inputs[inner].square().sum()  # keeps even a constant gradient in the graph
    (first,) = torch.autograd.grad(loss, inputs[inner], create_graph=True)
    return torch.autograd.grad(first.sin().sum(), inputs[outer], materialize_grads=True)


def by_func(function, inputs, inner, outer):
    first = torch.func.grad(function, inner)
    return [torch.func.grad(lambda *values: first(*values).sin().sum(), outer)(*inputs)]


@pytest.mark.parametrize("twice", [by_autograd, by_func])
@pytest.mark.parametrize("linear", [False, True])
def test_second_derivatives_are_right_or_refused(case, twice, linear):
    """With a linear loss nothing reaches the operator's outputs again, so only its saved values can tell."""

    def total(function):
        def loss(*inputs):
            outputs = function(*inputs)
            return (outputs if torch.is_tensor(outputs) else outputs[0]).sum()

        return loss

    ours, model = (total(case.ours), total(case.model)) if linear else (case.loss, case.model_loss)
    for inner, outer in product(range(len(case.inputs)), {0, len(case.inputs) - 1}):
        with or_refused("second derivatives"):
            assert_agree(
                twice(ours, case.inputs, inner, outer), by_autograd(model, case.inputs, inner, outer)
            )


def test_func_grad(case):
    expected = gradients(case.model_loss, case.inputs)
    assert_agree(torch.func.grad(case.loss, tuple(range(len(expected))))(*case.inputs), expected)
    for i, truth in enumerate(expected):
        assert_agree([torch.func.grad(case.loss, i)(*case.inputs)], [truth])


def test_jacrev(case):
    def two_losses(*inputs):
        return case.loss(*inputs) * torch.tensor([1.0, -2.0])

    jacobians = torch.func.jacrev(two_losses, tuple(range(len(case.inputs))))(*case.inputs)
    expected = [torch.stack([truth, -2 * truth]) for truth in gradients(case.model_loss, case.inputs)]
    assert_agree(jacobians, expected)


def test_vmap_inside_and_outside_a_gradient(case):
    for i, value in enumerate(case.inputs):
        members = [value, 0.97 * value]
        loss, model = along(case.loss, case.inputs, i), along(case.model_loss, case.inputs, i)
        expected = [torch.stack([gradients(model, [member])[0] for member in members])]
        batch = torch.stack(members)
        last = torch.vmap(loss, in_dims=-1)(torch.stack(members, -1))
        assert_agree([last], [torch.stack([model(member) for member in members])])
        assert_agree(gradients(torch.vmap(loss), [batch]), expected)
        assert_agree([torch.vmap(torch.func.grad(loss))(batch)], expected)


def test_vmap_within_vmap(case):
    first, last = case.inputs[0], case.inputs[-1]

    def loss(function, outer, inner):
        return function(
            *replacing(replacing(case.inputs, 0, first * outer), len(case.inputs) - 1, last * inner * outer)
        )

    factors = torch.tensor([1.0, 0.98])
    nested = torch.vmap(torch.vmap(loss, (None, None, 0)), (None, 0, None))(case.loss, factors, factors)
    expected = torch.stack([loss(case.model_loss, *pair) for pair in product(factors, factors)])
    assert_agree([nested.flatten()], [expected])


def test_the_half_precision_vgg_batches_despite_its_reused_memory():
    (ours, model), images = small_vgg(torch.bfloat16), torch.rand(2, 8, 9, 3)
    actual = torch.vmap(torch.func.grad(lambda image: energy(ours(image))))(images)
    for gradient, image in zip(actual, images, strict=True):
        (truth,) = gradients(lambda image: energy(model(image)), [image])
        assert (gradient - truth).norm() < 0.2 * truth.norm()


def test_an_exported_program_differentiates_what_its_examples_did_not(case):
    class Loss(torch.nn.Module):
        def forward(self, *inputs):
            return case.loss(*inputs)

    assert_same_gradients(torch.export.export(Loss(), case.inputs).run_decompositions().module(), case)


@pytest.mark.parametrize(
    "name", ["rasterize wrapper", "rasterize_with_details", "l1_ssim", "vgg"]
)  # the others' own tests compile them
def test_a_compiled_graph(name):
    case = CASES[name]()
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    actual = gradients(lambda *inputs: energy(compiled(*inputs)), case.inputs)
    assert_agree(actual, gradients(case.model_loss, case.inputs))


def test_checkpointing(case):
    assert_same_gradients(lambda *inputs: checkpoint(case.loss, *inputs, use_reentrant=False), case)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_takes_an_input_in_half_precision(case, half):
    for i, value in enumerate(case.inputs):
        rounded = replacing(case.inputs, i, value.to(half).float())
        loss = torch.autocast("cpu", half)(along(case.loss, case.inputs, i))
        (gradient,), (truth,) = gradients(loss, [value.to(half)]), gradients(case.model_loss, rounded, [i])
        assert gradient.dtype == half
        assert (gradient - truth).norm() <= 0.03 * truth.norm()
