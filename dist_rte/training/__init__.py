"""Training: the loop, the autograd step, adaptive margins, warm starts, and the job that each worker runs."""
