"""The colour match, the terms that shape the look, and which pixels of a style are paint."""

import pytest
import torch
from torch.nn import functional

from gsst.errors import GsstError
from gsst.gast.colors import Palette
from gsst.gast.grain import grain
from gsst.gast.structure import Structure
from gsst.gast.styles import Style
from gsst.gast.surface import lit_surface, roughness, solidity
from gsst.gast.tones import ToneMap, brightness
from gsst.networks.depth import relief
from gsst.pictures.paint import find_paint
from python_tests.gast.scenes import painting, stylizer


def noise(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def shaded(color, low, high, count):
    return torch.linspace(low, high, count)[:, None] * torch.tensor(color)


@pytest.mark.parametrize("seed", range(4))
def test_a_light_face_on_a_dark_coat_keeps_its_shading(seed):
    face, coat = shaded((1.0, 0.8, 0.7), 0.5, 0.95, 50), shaded((1.0, 1.0, 1.0), 0.03, 0.12, 950)
    style = Palette.of((0.5 + 2.5 * (painting((0.5, 0.5, 0.5), seed) - 0.5)).clamp(0, 1))
    change = ToneMap.between(Palette.of(torch.cat([face, coat])), style)
    for part in (face, coat):
        tones = brightness(change(part))
        assert (tones.diff() > 0).all() and tones.max() - tones.min() > 0.1
        assert tones.min() > 0.005 and tones.max() < 0.995


def test_the_colour_match_brings_no_hue_of_its_own():
    """A nearly grey scene, whose faint tints a linear map would blow up, and a style of oranges and blues."""
    scene = noise(2000, 1) + 0.02 * noise(2000, 3, seed=1)
    style = torch.cat([shaded((1.0, 0.55, 0.1), 0.2, 1, 500), shaded((0.1, 0.45, 0.9), 0.2, 1, 500)])
    red, green, blue = ToneMap.between(Palette.of(scene), Palette.of(style))(scene).unbind(dim=1)
    assert (green - (red + blue) / 2).abs().max() < 0.08  # neither green nor magenta


def cross():
    tones = torch.full((96, 96), 0.7)
    tones[44:50, 20:76] = tones[20:76, 44:50] = 0.2
    return tones


def test_structure_asks_for_the_lines_in_any_tones():
    ones, contrast = torch.ones(96, 96), torch.tensor(0.1)
    structure = Structure(cross(), ones, ones)
    same, darker, lost, inverted = (
        float(structure.loss(tones, contrast)) for tones in (cross(), cross() - 0.2, ones / 2, 1 - cross())
    )
    assert darker == pytest.approx(same, abs=1e-5) and same < 0.05 * lost and inverted > 3 * lost
    assert structure.plainness[47, 47] < 0.5 and structure.plainness[3, 3] > 0.95


def test_structure_sets_no_store_by_fine_texture_or_an_outline():
    ones, disc = torch.ones(96, 96), torch.zeros(96, 96)
    disc[20:76, 20:76] = 1

    def cost_of_losing(tones, alpha):
        return float(Structure(tones, alpha, alpha).loss(ones / 2, torch.tensor(0.1)))

    assert cost_of_losing(0.4 + 0.2 * noise(96, 96), ones) < 0.2 * cost_of_losing(cross(), ones)
    assert cost_of_losing(0.7 * ones, disc) < 1e-6


def test_grain_is_the_mean_difference_of_neighbours_within_each_region():
    stripes = (0.2 * (torch.arange(32) % 2)).expand(32, -1).clone()
    stripes[16:] = 0
    upper = (torch.arange(32) < 16).float()[:, None].expand(-1, 32)
    found = grain(stripes[..., None].expand(-1, -1, 3), torch.stack([upper, 1 - upper], dim=-1)).exp() - 0.005
    expected = torch.zeros(2, 9)
    expected[0, 0] = 0.2
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)


def test_only_a_depth_with_a_relief_of_its_own_is_solid():
    picture, places = painting(size=(192, 192)), torch.linspace(0, 1, 192)
    blocks = functional.interpolate(noise(1, 1, 12, 12), 192)[0, 0]
    for depth in (
        places.expand(192, -1),
        places.square()[:, None].expand(-1, 192),
        relief(picture),
        0 * blocks,
    ):
        assert solidity(depth, brightness(picture)) == 0
    assert solidity(blocks, brightness(picture)) == 1


def test_each_lamp_shows_the_slopes_that_the_other_misses():
    places = torch.arange(8.0)
    slope = places[:, None] + places
    assert (lit_surface(slope, 0) > 0.75).all() and (lit_surface(slope, 1)[1:-1, 1:-1] == 0.5).all()
    assert roughness(slope, torch.ones(8, 8)) == 0 < roughness(noise(8, 8), torch.ones(8, 8))


def framed(picture, *borders):
    for width, color in borders:
        sheet = torch.tensor(color).repeat(picture.shape[0] + 2 * width, picture.shape[1] + 2 * width, 1)
        sheet[width:-width, width:-width] = picture
        picture = sheet
    return picture


WHITE, BLACK = (1.0, 1.0, 1.0), (0.0, 0.0, 0.0)


@pytest.mark.parametrize("borders", [[(12, WHITE)], [(3, BLACK)], [(20, (0.9, 0.88, 0.8)), (6, BLACK)]])
def test_borders_and_mounts_are_not_paint(borders):
    picture = painting(size=(120, 160))
    bordered = framed(picture, *borders)
    paint = find_paint(bordered + 0.02 * (noise(*bordered.shape) - 0.5), depth=bordered[..., 0])
    assert paint.image.shape[0] >= 114 and paint.image.shape[1] >= 154
    assert paint.image[..., 0].min() > 0.3 and paint.image[..., 2].max() < 0.7
    assert (paint.depth - paint.image[..., 0]).abs().max() < 0.011


def test_a_plain_sky_or_a_plain_picture_is_paint():
    picture = painting(size=(120, 160))
    picture[:50] = 0.9
    for each in (picture, torch.ones(40, 40, 3)):
        assert torch.equal(find_paint(each).image, each)


def whiteness(style):
    return float((stylizer(styles=[style], steps=8).run().base_colors.amin(dim=1) > 0.85).float().mean())


def test_no_white_comes_from_a_border_or_from_transparency():
    picture, places = painting(size=(96, 96)), torch.linspace(-1, 1, 96)
    disc = (places.hypot(places[:, None]) < 0.8).float()
    assert whiteness(Style(framed(picture, (12, WHITE)))) == 0
    assert whiteness(Style(torch.ones_like(picture).lerp(picture, disc[..., None]), alpha=disc)) == 0


def test_white_lines_on_transparency_are_drawn_over_the_scene():
    lines = (torch.arange(96) % 16 < 2).float().expand(96, -1)
    assert whiteness(Style(torch.ones(96, 96, 3), alpha=lines)) < 0.25


def test_a_wholly_transparent_style_is_refused():
    with pytest.raises(GsstError, match="wholly transparent"):
        stylizer(styles=[Style(torch.ones(8, 8, 3), alpha=torch.zeros(8, 8))])
