"""Cameras for a splat that came with none."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from gsst.scene.cameras import Cameras
from gsst.scene.paths import level_axes
from gsst.scene.sampling import spread_indices
from gsst.scene.settings import Vector, ViewpointSettings, parse_up
from gsst.scene.sky import find_sky
from gsst.scene.splats import Splats
from gsst.scene.survey.cloud import Cloud, sample_cloud
from gsst.scene.survey.front import find_vantage, front_up, is_forward_facing, plan_front
from gsst.scene.survey.orbit import plan_orbit
from gsst.scene.survey.place import Place, find_place, is_spread_out, part_clouds, plan_part
from gsst.scene.survey.plan import Appetite, Plan, select_views
from gsst.scene.survey.room import is_room, plan_room
from gsst.scene.survey.skyward import sky_views
from gsst.scene.survey.subject import find_subject, is_unbounded
from gsst.scene.survey.up import Up, declared_up, find_up

_AUTOMATIC = ViewpointSettings()
_MAIN_SUBJECT = 0.06  # of a scene's fine detail
_VOTING_PARTS = 4
_OF_A_SCENE, _OF_A_PART = Appetite(most=64, least_gain=0.002), Appetite(most=20, least_gain=0.01)


@dataclass(frozen=True)
class Viewpoints:
    cameras: Cameras  # on the CPU, of one size; the first is a good portrait of the scene
    layout: str  # "object", "room", "front" or "place"
    up: Vector
    up_is_sure: bool = True


@torch.no_grad()
def choose_viewpoints(
    splats: Splats, settings: ViewpointSettings = _AUTOMATIC, resolution: int = 1008
) -> Viewpoints:
    """Upright views that together cover the scene, with `resolution` pixels on the long side.

    They are the same on every call, and follow the scene when it is moved or scaled.
    """
    sky = find_sky(splats)
    subject = splats if sky is None else splats[~sky]
    cloud = sample_cloud(subject)
    if large := _large_place(subject, cloud, settings):
        layout, (place, up) = "place", large
        cameras = _place_cameras(subject, cloud, place, up.direction, settings.views, resolution)
    else:
        layout, up, plan = _plan(cloud, settings)
        views = select_views(cloud, plan, settings.views, _OF_A_SCENE)
        cameras = _cameras(cloud, plan, _tour(plan, views, layout), resolution)
    if sky is not None and settings.views is None and layout != "front":
        cameras = Cameras.concatenate([cameras, sky_views(splats.means[sky], cameras, up.direction)])
    names = tuple(f"view_{view:02}" for view in range(len(cameras)))
    x, y, z = (value + 0.0 for value in up.direction.tolist())
    return Viewpoints(replace(cameras, names=names), layout, (x, y, z), up.is_sure)


def _up(clouds: list[Cloud], settings: ViewpointSettings) -> Up:
    return Up(torch.tensor(parse_up(settings.up)), True) if settings.up else find_up(clouds)


def _large_place(splats: Splats, cloud: Cloud, settings: ViewpointSettings) -> tuple[Place, Up] | None:
    insist = settings.layout == "place"
    place = find_place(cloud, insist=insist) if insist or settings.layout == "auto" else None
    if place is None:
        return None
    # At the size of the whole place, the ground cannot be told from what stands on it.
    samples = list(part_clouds(splats, cloud, place, _VOTING_PARTS))
    up = _up(samples, settings)
    if insist:
        return place, up
    subject = find_subject(cloud, up.direction)
    is_orbited = subject is not None and (subject.share > 3 * _MAIN_SUBJECT or is_unbounded(cloud))
    if is_orbited or not is_spread_out(place, samples, up.direction):
        return None
    return (place, up) if place.is_long or _plan(cloud, settings)[0] != "front" else None


def _place_cameras(
    splats: Splats, cloud: Cloud, place: Place, up: Tensor, count: int | None, resolution: int
) -> Cameras:
    each = count and math.ceil(count / len(place.centers))
    parts = []
    for index, part in enumerate(part_clouds(splats, cloud, place)):
        plan = plan_part(part, up, place.side * cloud.unit / part.unit, index, each or 0)
        views = select_views(part, plan, each, _OF_A_PART)
        parts.append(_cameras(part, plan, _tour(plan, views, "place"), resolution))
    cameras = Cameras.concatenate(parts)
    return cameras[spread_indices(len(cameras), count or len(cameras))]


def _plan(cloud: Cloud, settings: ViewpointSettings) -> tuple[str, Up, Plan]:
    layout, count, up = settings.layout, settings.views or 0, _up([cloud], settings)
    subject = find_subject(cloud, up.direction)
    vantage = find_vantage(cloud, insist=layout == "front") if layout in ("auto", "front") else None
    if vantage is not None:
        is_known = settings.up is not None or declared_up(cloud.world) is not None
        looks_down = is_known and bool((vantage.forward @ up.direction).abs() > 0.8)
        orbited = subject is not None and subject.grounded
        if layout == "front" or (not looks_down and is_forward_facing(cloud, vantage, has_subject=orbited)):
            up = Up(up.direction, True) if is_known else front_up(cloud, vantage)
            return "front", up, plan_front(cloud, vantage, up.direction, count)
    # A table in the middle of a room is no subject, unless much of the detail went into it.
    may_be_room = layout == "auto" and (subject is None or subject.share < _MAIN_SUBJECT)
    if layout == "room" or (may_be_room and is_room(cloud, up.direction)):
        return "room", up, plan_room(cloud, up.direction, count)
    if subject is None and is_unbounded(cloud):
        return (
            "object",
            up,
            plan_orbit(cloud, up.direction, cloud.points[cloud.points.norm(dim=1) < 1], count),
        )
    return "object", up, plan_orbit(cloud, up.direction, subject.points if subject else None, count)


def _cameras(cloud: Cloud, plan: Plan, views: list[int], resolution: int) -> Cameras:
    eyes, targets = (cloud.origin + cloud.unit * part[views].double() for part in (plan.eyes, plan.targets))
    return plan.lens.cameras(eyes, targets, plan.up, resolution)


def _tour(plan: Plan, views: list[int], layout: str) -> list[int]:
    """Goes once round from the first view, so that a path through them is short."""
    if layout == "front":  # from the middle one, round the others
        views = sorted(views)
        eyes, forward = plan.eyes[views], plan.targets[views[0]] - plan.eyes[views[0]]
        around = (eyes - eyes[0]) @ level_axes(normalize(forward, dim=0)).T
    else:
        around = (plan.targets - plan.eyes)[views] @ level_axes(plan.up).T
    angles = torch.atan2(around[:, 1], around[:, 0])
    order = ((angles - angles[0]) % (2 * math.pi)).argsort(stable=True)
    return [views[row] for row in order.tolist()]
