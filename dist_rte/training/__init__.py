"""The steps, the round loop, and the job that each worker runs."""
