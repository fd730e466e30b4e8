"""The record of test reports. They are too large to keep in the job."""

from supervisor_kernel.db.transaction import Reader, Tx
from supervisor_proto.v1.proof_pb2 import TestReport


def save_report(tx: Tx, effect_id: str, report: TestReport) -> None:
    tx.execute("REPLACE INTO test_reports VALUES (?, ?)", effect_id, report.SerializeToString())


def find_report(db: Reader, effect_id: str) -> TestReport | None:
    found = db.load_all(TestReport, "SELECT body FROM test_reports WHERE effect_id = ?", effect_id)
    return found[0] if found else None
