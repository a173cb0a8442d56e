"""Proofs that a decision holds throughout a neighbourhood: intervals, CROWN and Lipschitz."""
