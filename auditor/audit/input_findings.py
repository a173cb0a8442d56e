"""What the record of the inputs shows to be wrong with them."""

from collections.abc import Iterator

import numpy as np

from auditor.checks.check import Subject
from auditor.data.basis import same_inputs
from auditor.report import Finding, Provenance


def input_findings(subject: Subject, record: Provenance, *, unchanged: bool) -> Iterator[Finding]:
    if not unchanged:
        yield Finding(
            level="warning",
            message="A model or data file changed while the audit ran, so the digests may not be "
            "those of what was measured.",
            remedy="Run the audit again on files that nothing is writing to.",
        )
    if not same_inputs(record.basis.get("reference", {}), record.basis.get("test", {})):
        return
    test = subject.splits["test"].rows
    if shared := int(np.isin(test, subject.splits["reference"].rows).sum()):
        yield Finding(
            level="warning",
            message=f"The reference and the test set are the same data, and share {shared:,} of "
            f"the {len(test):,} test rows. Such rows cannot show a shift or a surprise, and if "
            "they trained the model they flatter it.",
            remedy="Give separate data. Two `samples` of one source overlap by design.",
        )
