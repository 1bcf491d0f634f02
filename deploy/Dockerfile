# From the repository's root: docker build -f deploy/Dockerfile -t streamnb .
FROM python:3.13-slim AS base

# Compiled kernels belong to one kind of processor. Naming it lets them run on machines other than the builder.
FROM base AS cpu-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM base AS cpu-arm64
ENV NUMBA_CPU_NAME=generic

FROM cpu-${TARGETARCH}
# For model.encoder: --build-arg EXTRAS=registry,encoder
ARG EXTRAS=registry
ENV PATH=/opt/streamnb/bin:$PATH

COPY pyproject.toml README.md /src/
COPY streamnb /src/streamnb
RUN python -m venv /opt/streamnb \
    && pip install --no-cache-dir "/src[$EXTRAS]" \
    && export NUMBA_CACHE_DIR=/opt/streamnb/kernels \
    && streamnb demo --seconds 2 \
    && streamnb demo --seconds 2 --set model.scoring=textbook \
    && chmod -R a+rX /opt/streamnb/kernels \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/streamnb
COPY --chmod=755 deploy/entrypoint.sh /opt/streamnb/bin/entrypoint

USER 10001:10001
ENV STREAMNB_SNAPSHOTS__DIR=/var/lib/streamnb STREAMNB_METRICS__LISTEN=0.0.0.0:9464 MPLCONFIGDIR=/tmp/matplotlib
ENV NUMBA_CACHE_DIR=/tmp/kernels HF_HOME=/var/lib/streamnb/huggingface
EXPOSE 9464
ENTRYPOINT ["entrypoint"]
CMD ["run"]
