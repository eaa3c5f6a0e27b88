"""A multirun: its plans, its jobs, the search over settings, and the tables it leaves."""
