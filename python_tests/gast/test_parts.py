"""Splitting, the hand-written gradients, the schedule and the cache."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

from gsst.gast.cache import ViewCache
from gsst.gast.lattice import Lattice
from gsst.gast.losses import Moments, content_loss, moments_loss
from gsst.gast.schedule import Stage, stage_at, view_at
from gsst.gast.settings import PRESETS
from gsst.gast.split import choose_halvings, plan_halvings, split
from gsst.scene.render import render
from gsst.scene.rotations import quats_to_matrices
from python_tests.gast.scenes import cameras, stylizer, wall


def unit_wall():
    scene = wall()
    return replace(scene, quats=torch.nn.functional.normalize(scene.quats, dim=1))


def covariances(splats):
    axes = quats_to_matrices(splats.quats) * splats.log_scales.exp()[:, None]
    return axes @ axes.mT


def test_pieces_keep_the_mean_and_covariance():
    scene = unit_wall()[:4]
    pieces, parents = split(scene, torch.tensor([0, 1, 2, 5]))
    assert parents[:4].tolist() == [0, 1, 2, 3] and parents.bincount().tolist() == [1, 2, 4, 32]
    for row in range(4):
        own = pieces[parents == row]
        offsets = own.means - scene.means[row]
        total = covariances(own).mean(dim=0) + offsets.T @ offsets / len(own)
        assert offsets.mean(dim=0).abs().max() < 1e-6
        assert torch.allclose(total, covariances(scene)[row], atol=1e-6)


def test_splitting_keeps_the_picture():
    scene, views = unit_wall(), cameras(1).resized(256)
    scene.sh[:, 0] = scene.means  # smooth colours, since pieces of neighbours change places
    before, after = (render(each, views) for each in (scene, split(scene, torch.full((len(scene),), 2))[0]))
    assert (after.color - before.color).norm() < 0.06 * before.color.norm()
    assert (after.alpha - before.alpha).norm() < 0.06 * before.alpha.norm()


def test_a_needle_is_split_before_a_disc_of_its_area():
    scene = unit_wall()[:2]
    scene.log_scales[:] = torch.tensor([[0.1, 0.1, 0.01], [0.4, 0.025, 0.01]]).log()
    assert choose_halvings(scene, torch.tensor([2.0, 2.0]), 3).tolist() == [0, 2]


def test_the_lattice_interpolates_and_gathers_by_the_transpose():
    generator = torch.Generator().manual_seed(0)
    points = 8 * torch.rand(4000, 3, generator=generator) - 4
    points[:200] = points[200:400] + 1e-4  # pairs of neighbours, of which some straddle a cell's face
    lattice = Lattice(points, torch.full((4000,), 1.1))
    assert len(lattice.positions) <= 9**3
    nodes, values = (torch.randn(count, 2, generator=generator) for count in (len(lattice.positions), 4000))
    spread = lattice.spread(nodes)
    torch.testing.assert_close(lattice.spread(torch.ones_like(nodes)), torch.ones_like(values))
    assert (spread[:200] - spread[200:400]).abs().max() < 0.01 < spread.std()
    torch.testing.assert_close(
        (spread * values).sum(), (nodes * lattice.gather(values)).sum(), rtol=1e-4, atol=1e-3
    )


@pytest.mark.parametrize("budget", [0, 1, 50, 700, 10**6])
def test_the_largest_are_split_first_and_within_the_budget(budget):
    areas = torch.cat([torch.zeros(1), torch.logspace(-1, 2, 200)])
    halvings = plan_halvings(areas, budget)
    assert (halvings.diff() >= 0).all() and not halvings[areas <= 1].any()
    added = int((2**halvings - 1).sum())
    assert added <= budget
    assert added >= 0.5 * budget - 1 or (areas / 2**halvings <= 1).all()


def test_splitting_is_reported_and_can_be_turned_off(caplog):
    with caplog.at_level("INFO", "gsst"):
        job = stylizer(split_budget=0.5)
    added = len(job.splats) - len(wall())
    assert 0 < added == job.facts()["gaussians_added"] <= len(wall()) / 2
    assert f"{added} added" in caplog.text
    assert len(stylizer(split_budget=0).splats) == len(wall())


def test_moments_and_content_agree_with_autograd():
    generator = torch.Generator().manual_seed(0)
    rows, other = (torch.rand(50, 6, generator=generator) * scale for scale in (30, 10))
    weights = torch.rand(50, generator=generator).softmax(dim=0)
    target = Moments.of(other)
    rows.requires_grad_()

    mean_error = (weights @ rows - target.mean).square().sum() / target.covariance.trace()
    covariance_error = (rows.T.cov(aweights=weights, correction=0) - target.covariance).square().sum()
    pairs = [
        (
            moments_loss(rows, weights, target),
            mean_error + covariance_error / target.covariance.square().sum(),
        ),
        (content_loss(rows, other, weights), weights @ (rows - other).square().mean(dim=1)),
    ]
    for actual, expected in pairs:
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0)
        gradients = (torch.autograd.grad(3 * loss, rows)[0] for loss in (actual, expected))
        torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_the_papers_rounds():
    stages = [stage_at(step, PRESETS["paper"]) for step in range(PRESETS["paper"].steps)]
    assert stages == ([Stage.COLOR] * 10 + [Stage.GEOMETRY] * 90) * 30


def test_views_are_drawn_without_replacement():
    order = [view_at(step, 7, seed=3) for step in range(21)]
    assert all(sorted(order[start : start + 7]) == list(range(7)) for start in (0, 7, 14))
    assert order[:7] != order[7:14]


def test_the_cache_stops_at_its_budget():
    cache, computed = ViewCache(budget=1000), Counter()
    for view in [*range(5)] * 3:
        cache.get(view, lambda view=view: computed.update([view]) or [torch.zeros(100)])
    assert computed == {0: 1, 1: 1, 2: 3, 3: 3, 4: 3}
