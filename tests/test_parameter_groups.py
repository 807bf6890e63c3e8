import pytest
from mmengine.optim import build_optim_wrapper
from torch import nn

from bf_segment.engine.parameter_groups import ParameterGroupsConstructor


def network():
    model = nn.ModuleDict({"depthwise": nn.Conv2d(2, 2, 1, groups=2), "norm": nn.BatchNorm2d(2), "slope": nn.PReLU()})
    model["head"] = nn.ModuleDict({"exit": nn.Linear(2, 2), "shared": model["norm"], "frozen": nn.PReLU()})
    model["head"]["frozen"].requires_grad_(False)
    return model


def groups(paramwise_cfg):
    """Each group's one parameter, learning rate and decay, in order."""
    model = network()
    settings = {"optimizer": {"type": "SGD", "lr": 1, "weight_decay": 1}, "paramwise_cfg": paramwise_cfg}
    wrapper = build_optim_wrapper(model, settings | {"constructor": ParameterGroupsConstructor})
    names = {parameter: name for name, parameter in model.named_parameters()}
    return [(*map(names.get, g["params"]), g["lr"], g["weight_decay"]) for g in wrapper.optimizer.param_groups]


def test_each_kind_of_parameter_gets_its_factors_and_the_order_is_the_models():
    decays = {"norm_decay_mult": 0, "bias_decay_mult": 3, "dwconv_decay_mult": 4, "flat_decay_mult": 5}
    assert groups({"bias_lr_mult": 2, **decays}) == [
        ("depthwise.weight", 1, 4),
        ("depthwise.bias", 2, 3),
        ("norm.weight", 1, 0),
        ("norm.bias", 1, 0),
        ("slope.weight", 1, 5),
        ("head.exit.weight", 1, 1),
        ("head.exit.bias", 2, 3),
    ]


@pytest.mark.parametrize(
    ("custom_keys", "wanted"),
    [
        ({"head": {}}, (1, 1)),
        ({"head": {"lr_mult": 2}, "exit.bias": {"decay_mult": 3}}, (1, 3)),  # the longer key
        ({"head": {"lr_mult": 2}, "exit": {"lr_mult": 3}}, (3, 1)),  # the alphabet's first
        ({"head": {"lr_mult": 2, "lr": 7}}, (7, 1)),
        ({"tail": {"lr_mult": 2}}, (9, 1)),
    ],
)
def test_one_custom_key_replaces_all_other_rules(custom_keys, wanted):
    assert groups({"custom_keys": custom_keys, "bias_lr_mult": 9})[-1] == ("head.exit.bias", *wanted)
