# One image for the server, the Ray nodes and the driver. From the checkout's root:
#   docker build -f deploy/Dockerfile -t zonat:local .
# Add your simulator's own packages in an image that starts FROM this one.
FROM python:3.11-slim AS build
COPY . /source
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /source

FROM python:3.11-slim
# KubeRay's probes need wget and the agent in ray[default]. tini passes on signals and reaps orphans.
RUN apt-get update && apt-get install --yes --no-install-recommends tini wget && rm -rf /var/lib/apt/lists/*
COPY --from=build /wheels /wheels
# Nodes of one cluster need the same release, whenever their images were built. kubernetes/study.yaml names it too.
ARG RAY_VERSION=2.61.0
RUN pip install --no-cache-dir /wheels/*.whl "ray[default]==$RAY_VERSION" \
    && useradd --uid 1000 --create-home zonat \
    && install --directory --owner zonat /data
COPY examples /examples
ENV RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /data
ENTRYPOINT ["tini", "--"]
CMD ["zonat", "--help"]
