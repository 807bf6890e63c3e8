"""An optimizer's parameter groups, from a config's `paramwise_cfg`."""

from typing import Any

from mmaction.registry import OPTIM_WRAPPER_CONSTRUCTORS
from mmengine.optim import DefaultOptimWrapperConstructor
from torch import nn
from torch.nn.modules.batchnorm import _NormBase

_NORMS = _NormBase, nn.GroupNorm, nn.LayerNorm  # the first is the base of batch and instance norms


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class ParameterGroupsConstructor(DefaultOptimWrapperConstructor):
    """mmengine's constructor, without its search for mmcv's compiled layers, which fails on Python 3.14.

    Each trainable parameter gets one group, in the model's order, which stored optimizer states rely on. A shared
    parameter counts once, whatever `bypass_duplicate` says. `dcn_offset_lr_mult` is for layers that mmcv-lite lacks.
    """

    def add_params(self, params: list[dict[str, Any]], module: nn.Module) -> None:
        for path, parameter in module.named_parameters():
            if parameter.requires_grad:
                layer_path, _, name = path.rpartition(".")
                settings = self._by_name(f"{layer_path}.{name}")
                if settings is None:
                    settings = self._by_kind(module.get_submodule(layer_path), name, parameter)
                params.append({"params": [parameter], **settings})

    def _by_name(self, path: str) -> dict[str, Any] | None:
        """What the longest of the `custom_keys` within the path says; of equally long ones, the alphabet's first."""
        custom = self.paramwise_cfg.get("custom_keys", {})
        matches = [key for key in sorted(custom) if key in path]
        if not matches:
            return None
        stated = custom[max(matches, key=len)]
        return self._scaled(stated.get("lr_mult", 1.0), stated.get("decay_mult", 1.0)) | dict(stated)

    def _by_kind(self, layer: nn.Module, name: str, parameter: nn.Parameter) -> dict[str, Any]:
        is_norm, is_bias = isinstance(layer, _NORMS), name == "bias"
        applies = {  # in order of precedence
            "norm_decay_mult": is_norm,
            "bias_decay_mult": is_bias,
            "dwconv_decay_mult": isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels,
            "flat_decay_mult": parameter.ndim == 1,
        }
        decay_factors = [self.paramwise_cfg.get(key) for key in applies if applies[key]]
        decay_factor = next((factor for factor in decay_factors if factor is not None), None)
        lr_factor = self.paramwise_cfg.get("bias_lr_mult") if is_bias and not is_norm else None
        return self._scaled(lr_factor, decay_factor)

    def _scaled(self, lr_factor: float | None, decay_factor: float | None) -> dict[str, Any]:
        """Whatever is left out here, the group takes from the optimizer."""
        scalings = {"lr": (self.base_lr, lr_factor), "weight_decay": (self.base_wd, decay_factor)}
        return {key: base * factor for key, (base, factor) in scalings.items() if None not in (base, factor)}
