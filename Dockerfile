FROM python:3.11-slim AS build
WORKDIR /source
RUN python -m venv /opt/chatledger
COPY requirements/runtime.txt requirements/
RUN /opt/chatledger/bin/pip install --no-cache-dir --require-hashes -r requirements/runtime.txt
COPY pyproject.toml README.md LICENSE ./
COPY migrations migrations
COPY shared shared
COPY services services
RUN /opt/chatledger/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 chatledger && install -d -o chatledger -m 700 /data
COPY --from=build /opt/chatledger /opt/chatledger
ENV PATH=/opt/chatledger/bin:$PATH CHATLEDGER_DATA_DIR=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["chatledger"]
CMD ["serve", "gateway", "--host=0.0.0.0", "--port=8000"]
