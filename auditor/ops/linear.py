"""Dense and recurrent layers, in floating point and quantised."""

from auditor.ops.rule import MICROSOFT, Key, OpRule, Role

RULES: dict[Key, OpRule] = {
    ("", "Gemm"): OpRule(Role.DENSE),
    ("", "MatMul"): OpRule(Role.DENSE),
    ("", "Einsum"): OpRule(Role.DENSE),
    ("", "MatMulInteger"): OpRule(Role.DENSE, settings=(2, 3)),
    ("", "QLinearMatMul"): OpRule(
        Role.DENSE, weight=3, settings=(1, 2, 4, 5, 6, 7), output_scale=6
    ),
    (MICROSOFT, "FusedMatMul"): OpRule(Role.DENSE),
    (MICROSOFT, "QGemm"): OpRule(Role.DENSE, weight=3, settings=(1, 2, 4, 5, 7, 8), output_scale=7),
    (MICROSOFT, "DynamicQuantizeMatMul"): OpRule(Role.DENSE, settings=(2, 3)),
    (MICROSOFT, "MatMulIntegerToFloat"): OpRule(Role.DENSE, settings=(2, 3, 4, 5)),
    (MICROSOFT, "MatMulNBits"): OpRule(Role.DENSE, settings=(2, 3, 4)),
    **{("", name): OpRule(Role.RECURRENT, settings=(4, 5)) for name in ("RNN", "GRU")},
    ("", "LSTM"): OpRule(Role.RECURRENT, settings=(4, 5, 6)),
    (MICROSOFT, "DynamicQuantizeLSTM"): OpRule(Role.RECURRENT, settings=(4, 5, 6, 8, 9, 10, 11)),
}
