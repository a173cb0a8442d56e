"""Operators that move or convert values without combining them."""

from auditor.ops.rule import MICROSOFT, Key, OpRule, Role

_RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
_REARRANGES = ("Slice", "Split", "Pad", "Crop", "Tile", "Expand", "Resize", "Upsample", "Gather")
_PIXEL_SHUFFLES = ("DepthToSpace", "SpaceToDepth")
_ALL_BUT_FIRST = (1, 2, 3, 4)

RULES: dict[Key, OpRule] = {
    **{("", name): OpRule(Role.COPY, lambda _, x: x) for name in ("Identity", "Cast")},
    **{
        ("", name): OpRule(Role.COPY, settings=_ALL_BUT_FIRST)
        for name in ("Dropout", "CastLike", "DynamicQuantizeLinear")
    },
    **{
        (domain, name): OpRule(Role.COPY, settings=(1, 2), output_scale=scale)
        for domain in ("", MICROSOFT)
        for name, scale in [("QuantizeLinear", 1), ("DequantizeLinear", None)]
    },
    **{("", name): OpRule(Role.RESHAPE, settings=(1,)) for name in _RESHAPES},
    **{
        ("", name): OpRule(Role.REARRANGE, settings=_ALL_BUT_FIRST)
        for name in _REARRANGES + _PIXEL_SHUFFLES
    },
    ("", "Concat"): OpRule(Role.REARRANGE),
    ("", "Transpose"): OpRule(Role.TRANSPOSE),
    ("", "Shape"): OpRule(Role.METADATA),
    ("", "Size"): OpRule(Role.METADATA),
}
