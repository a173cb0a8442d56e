"""A spec to a report, applying the gates; and the other jobs that need a whole model."""
