# See docs/deploy.md. The base can be any Debian 12 or later.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates python3 tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv
RUN python3 -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
ENV UV_PROJECT_ENVIRONMENT=/opt/sightd UV_PYTHON=/usr/bin/python3 UV_NO_CACHE=1
WORKDIR /src
# The locked dependencies come first, so that a change to sightd doesn't download them again.
COPY pyproject.toml uv.lock ./
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-install-project
COPY . .
RUN /opt/uv/bin/uv sync --frozen --no-dev --no-editable

FROM python
COPY --from=build /opt/sightd /opt/sightd
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin sightd \
    && install -d -o sightd -g sightd -m 700 /var/lib/sightd /var/cache/sightd
# As a link, it would let a mount of the host's time zone replace the zone UTC itself.
RUN cp --remove-destination /usr/share/zoneinfo/Etc/UTC /etc/localtime
# Kernels are compiled for the host's CPU at the first start, so they can't be part of the image.
ENV PATH=/opt/sightd/bin:/usr/sbin:/usr/bin:/sbin:/bin \
    STATE_DIRECTORY=/var/lib/sightd \
    SIGHTD_NETWORKS=/var/lib/sightd/networks \
    NUMBA_CACHE_DIR=/var/cache/sightd
USER 10001:10001
VOLUME /var/lib/sightd /var/cache/sightd
HEALTHCHECK --interval=30s --timeout=15s --start-period=5m CMD ["sightd", "health"]
ENTRYPOINT ["sightd"]
CMD ["run", "--config", "/etc/sightd/sightd.toml", "--setup-web", "0.0.0.0:8555"]
