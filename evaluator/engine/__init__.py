"""The driver: plans a job, deals permits and work, writes what comes back, and reports."""
