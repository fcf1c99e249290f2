# From the root of the repository:
#   docker build -f examples/service/Dockerfile -t smoothing .
#   docker run --read-only --tmpfs /tmp -p 127.0.0.1:8000:8000 smoothing
FROM python:3.12-slim

COPY pyproject.toml README.md LICENSE jitwarm.pth /src/
COPY jitwarm /src/jitwarm
COPY examples/service/requirements.txt /src/
RUN pip install --no-cache-dir /src -r /src/requirements.txt

WORKDIR /app
COPY examples/service/ ./
ENV JITWARM_STORE=/app/store
# The image will run on other CPUs than the one that builds it.
RUN jitwarm warm manifest.yaml --cpu x86-64-v2 --cpu x86-64-v3

USER 65534:65534
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/ready')"]
CMD ["gunicorn", "--bind", "0.0.0.0:8000"]
