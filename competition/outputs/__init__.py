"""What a run writes: the submission, its metrics, the report and the history."""
