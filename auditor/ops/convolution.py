"""Convolutions, in floating point and quantised."""

from auditor.ops.rule import Key, OpRule, Role

RULES: dict[Key, OpRule] = {
    ("", "Conv"): OpRule(Role.CONVOLUTION),
    ("", "ConvTranspose"): OpRule(Role.CONVOLUTION),
    ("", "DeformConv"): OpRule(Role.CONVOLUTION),
    ("", "ConvInteger"): OpRule(Role.CONVOLUTION, settings=(2, 3)),
    ("", "QLinearConv"): OpRule(
        Role.CONVOLUTION, weight=3, settings=(1, 2, 4, 5, 6, 7), output_scale=6
    ),
}
