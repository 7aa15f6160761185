FROM python:3.14-slim-trixie

# PyTorch's CPU build spares gigabytes of CUDA libraries. For a GPU, leave this empty.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

# As the first process, st would not die of a SIGTERM while it loads its models, so tini is first.
# On a GPU, Triton needs a C compiler.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini $([ -n "$TORCH_INDEX" ] || echo gcc libc6-dev) \
    && rm -r /var/lib/apt/lists \
    && useradd --create-home --uid 1000 st \
    && install --directory --owner st --group st --mode 700 /cache /data

COPY constraints.txt /constraints.txt
RUN pip install --no-cache-dir --no-deps --constraint /constraints.txt ${TORCH_INDEX:+--index-url "$TORCH_INDEX"} torch

# `speech` adds Listen, which is GPL-3.
ARG EXTRAS=
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir \
    --constraint /constraints.txt --build-constraint /constraints.txt "/source${EXTRAS:+[$EXTRAS]}"

USER 1000
WORKDIR /data
ENV HF_HOME=/cache/huggingface ST_CACHE=/cache/st XDG_STATE_HOME=/data/state
VOLUME ["/cache", "/data"]
EXPOSE 8000

# The port opens once the models are ready, and the first start downloads them.
HEALTHCHECK --start-period=30m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]

ENTRYPOINT ["tini", "--", "st"]
CMD ["serve", "--host", "0.0.0.0"]
