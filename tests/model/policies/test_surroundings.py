from types import SimpleNamespace

import pytest
import torch

from wildnav_model.data.batch import Objects
from wildnav_model.policies.citywalker import AHEAD_M, LEFT_M, OccupancyLoss, clearance_loss


def path(left_m):
    return torch.tensor([[[1.25 * second, left_m] for second in range(1, 6)]])


def one(x_m, y_m, is_person=False, was_sought=True):
    return Objects(torch.tensor([[[x_m, y_m]]]), torch.tensor([[is_person]]), torch.tensor([was_sought]))


def clearance(planned_left_m, objects, walked_left_m=-1.0):
    return clearance_loss(path(planned_left_m), SimpleNamespace(future=path(walked_left_m), objects=objects)).item()


def test_a_plan_between_passing_left_and_right_costs_most():
    costs = [clearance(left_m, one(4.0, 0.0)) for left_m in (-1.5, -1.0, -0.4, 0.0, 0.4, 1.0)]
    assert costs == pytest.approx([0, 0, 0.6, 1, 0.6, 0], abs=0.011)


def test_a_person_counts_from_twice_as_far_as_a_thing_unless_the_walker_followed_them():
    assert clearance(0.0, one(9.0, 0.0)) == 0
    assert clearance(0.0, one(9.0, 0.0, is_person=True)) == pytest.approx(1, abs=0.011)
    assert clearance(0.0, one(9.0, 0.0, is_person=True), walked_left_m=0.0) == 0


def test_the_map_is_pulled_towards_the_objects_cell_and_not_at_all_where_no_detector_ran():
    def pull(objects):
        loss = OccupancyLoss(4)
        loss(torch.zeros(1, 4), objects).backward()
        return -loss.head[-1].bias.grad.reshape(2, len(AHEAD_M), len(LEFT_M))

    pulled = pull(one(5.0, -0.75, is_person=True))
    kind, row, column = torch.unravel_index(pulled.argmax(), pulled.shape)
    assert (kind, AHEAD_M[row], LEFT_M[column]) == (1, 5, -0.75)
    assert not pull(one(5.0, -0.75, was_sought=False)).any()
