"""The pool that runs tasks, in processes of this machine or in actors of a Ray cluster."""
