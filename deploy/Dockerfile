# Build from the project's root: docker build -f deploy/Dockerfile -t agent-reach .
FROM python:3.14-slim AS build
RUN pip install --no-cache-dir 'uv>=0.14,<0.15'
WORKDIR /source
COPY pyproject.toml uv.lock README.md ./
COPY connectors connectors
COPY reach_admin reach_admin
COPY templates templates
# The versions that the tests ran on.
ENV UV_PROJECT_ENVIRONMENT=/opt/agent-reach
RUN uv sync --frozen --no-dev --no-editable --extra all --compile-bytecode

FROM python:3.14-slim
RUN useradd --system --create-home --home-dir /data reach
COPY --from=build /opt/agent-reach /opt/agent-reach
USER reach
ENV PATH=/opt/agent-reach/bin:$PATH REACH_HOME=/data/home
VOLUME /data
EXPOSE 8600
ENTRYPOINT ["agent-reach"]
CMD ["start", "--host", "0.0.0.0"]
