# The whole factory on one machine. docs/cluster.md explains it.
#   ../make-secrets.sh .env && mkdir inbox && docker compose up --build --detach
name: wildnav

x-factory: &factory
  image: wildnav-factory
  pull_policy: never
  init: true

x-store: &store
  AWS_ENDPOINT_URL: http://store:8333
  AWS_ACCESS_KEY_ID: ${STORE_ACCESS_KEY:?run ../make-secrets.sh .env}
  AWS_SECRET_ACCESS_KEY: ${STORE_SECRET_KEY:?}
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [history]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefect]
      interval: 5s
      start_period: 2m

  prefect:
    <<: *factory
    restart: unless-stopped
    command: [prefect, server, start, --host=0.0.0.0]
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD:?}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_LOGIN:?}
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_HOME: /work
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/work"]
    networks: [default, history]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      start_period: 5m

  store:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    # Only the S3 port asks for keys, so the master, volumes and filer stay on the container's loopback.
    command:
      - server
      - -s3
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
      - -s3.iam=false
      - -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: ${STORE_ACCESS_KEY:?}
      AWS_SECRET_ACCESS_KEY: ${STORE_SECRET_KEY:?}
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["store:/data"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 2m

  bucket:
    <<: *factory
    command: [python, -c, "import s3fs; s3fs.S3FileSystem().makedirs('wildnav', exist_ok=True)"]
    environment: *store
    depends_on:
      store: {condition: service_healthy}

  # The Ray head and the flows.
  factory:
    <<: *factory
    pull_policy: build
    build:
      context: ../..
      dockerfile: docker/factory.Dockerfile
      args: {PI3: "${PI3:-}"}
    restart: unless-stopped
    command:
      - ray-and-flows
      - --head
      - --dashboard-host=0.0.0.0
      - --disable-usage-stats
      - --
      - --ray=auto
      - --inbox=/inbox
      - --dataset=s3://wildnav/dataset
      - --config=/etc/wildnav/settings.yaml
      - --timezone=${TIMEZONE:-UTC}
    environment:
      <<: *store
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ${PREFECT_LOGIN:?}
      PREFECT_UI_URL: http://127.0.0.1:4200
      RAY_AUTH_TOKEN: ${RAY_TOKEN:?}
      # Despite its name, this keeps a one-node cluster on 127.0.0.1.
      RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER: "0"
      WILDNAV_TEACHER_KEY: ${TEACHER_KEY:?}
    # Ray's dashboard, which names each task after its stage. It asks for RAY_TOKEN.
    ports: ["127.0.0.1:8265:8265"]
    volumes:
      - ${INBOX:-./inbox}:/inbox:ro
      - cache:/home/wildnav/.cache
      - work:/work
    configs: [{source: settings, target: /etc/wildnav/settings.yaml}]
    shm_size: 4gb
    stop_grace_period: 1m
    depends_on:
      prefect: {condition: service_healthy}
      bucket: {condition: service_completed_successfully}

  # Started by compose.gpu.yaml. vLLM has no kernels for V100s, and this model needs a card of 80 GB.
  # A test holds every other vLLM command, in the docs and manifests, to this one.
  teacher:
    profiles: [teacher]
    image: vllm/vllm-openai:v0.36.0
    restart: unless-stopped
    command:
      - Qwen/Qwen3.6-27B
      - --reasoning-parser=qwen3
      - '--limit-mm-per-prompt={"image":10}'
      - --max-model-len=8192
      - --max-num-seqs=64
    environment:
      VLLM_API_KEY: ${TEACHER_KEY:?}
      VLLM_NO_USAGE_STATS: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
      DO_NOT_TRACK: "1"
    volumes: ["teacher:/root/.cache"]
    shm_size: 8gb
    healthcheck:
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 15s
      # Its first start downloads 54 GB.
      start_period: 3h
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${TEACHER_GPU:-1}"], capabilities: [gpu]}]

  # docker compose run --build trainer train s3://wildnav/dataset --recipe wildnav-inst --out runs/inst
  trainer:
    profiles: [training]
    build:
      context: ../..
      dockerfile: docker/training.Dockerfile
    init: true
    environment: *store
    volumes: ["cache:/home/wildnav/.cache", "work:/work"]
    shm_size: 16gb
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

configs:
  settings: {file: settings.yaml}

networks:
  history: {internal: true}

volumes:
  cache:
  postgres:
  prefect:
  store:
  teacher:
  work:
