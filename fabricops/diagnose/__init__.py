"""Why a job failed or was slow, from its log."""
