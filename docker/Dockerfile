# From the repository's root:
#   docker build -f docker/Dockerfile -t gpusvm:cpu .
#   docker build -f docker/Dockerfile -t gpusvm:cuda --build-arg FLAVOUR=cuda .
# CUDA's libraries come as wheels and the driver from the host, so both images share this base.
FROM python:3.15-slim-trixie

ARG FLAVOUR=cpu

ENV PATH=/opt/gpusvm/venv/bin:$PATH \
    NUMBA_CACHE_DIR=/cache/numba \
    CUPY_CACHE_DIR=/cache/cupy \
    MPLCONFIGDIR=/cache/matplotlib

# The caches and the home are open to any user, so that `docker run --user` works.
RUN --mount=type=bind,target=/source \
    PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 \
    sh /source/docker/install.sh "$FLAVOUR" /opt/gpusvm \
    && useradd --uid 1000 --no-create-home --home-dir /cache/home gpusvm \
    && mkdir -p /cache/home /data \
    && chmod -R a+rwX /cache /data

ENV HOME=/cache/home
USER 1000:1000
WORKDIR /data
ENTRYPOINT ["gpusvm"]
CMD ["--help"]
