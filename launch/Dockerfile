# From the checkout:
#   docker build -f launch/Dockerfile -t dist-rte:cpu .
#   docker build -f launch/Dockerfile -t dist-rte:cuda --build-arg TORCH_BACKEND=cu130 .
# torch's CUDA build brings its own libraries, so one base image serves both.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS build
ARG TORCH_BACKEND=cpu
ENV UV_TORCH_BACKEND=${TORCH_BACKEND} UV_CONSTRAINT=constraints.txt UV_COMPILE_BYTECODE=1 VIRTUAL_ENV=/opt/venv
RUN pip install --no-cache-dir uv && python -m venv /opt/venv
WORKDIR /source
# Dependencies first, so that a change to the code does not fetch them again.
COPY pyproject.toml constraints.txt ./
RUN uv pip install --requirements pyproject.toml --extra s3 --extra gcs --extra azure \
    --extra rdf --extra tune --extra tensorboard
COPY . .
RUN uv pip install --no-deps .

FROM ${BASE_IMAGE}
COPY --from=build /opt/venv /opt/venv
# Without this file, Ray's dashboard probes cloud metadata addresses even with usage statistics off.
RUN useradd --create-home --uid 1000 trainer && echo '{}' >/home/trainer/ray_bootstrap_config.yaml
ENV PATH=/opt/venv/bin:$PATH RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled://
# A number, so that Kubernetes can check `runAsNonRoot`.
USER 1000
WORKDIR /home/trainer
CMD ["dist-rte", "--help"]
