"""The fused training step, whose entry point is `step.train_chunks`, and the kernels for adaptive margins."""
