"""The torch backend: it trains any model, on a CPU or a GPU, and is the oracle for the
fused kernels' gradients.

`step.TorchStep` is its entry point. It cuts a plan into `batches`, and takes a step of `descent` on the
`losses` of each. `sampler` draws plans on a GPU.
"""
