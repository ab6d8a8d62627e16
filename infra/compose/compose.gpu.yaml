# The paper's profile, with a GPU for the factory and another for the teacher:
#   docker compose -f compose.yaml -f compose.gpu.yaml up --build --detach
services:
  teacher:
    profiles: !reset []
  factory:
    build:
      args:
        PI3: ${PI3:?the paper profile needs Pi3X, which is non-commercial. Set PI3 in .env as docs/cluster.md says}
    environment:
      WILDNAV_TEACHER: http://teacher:8000/v1
    depends_on:
      teacher: {condition: service_healthy}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${FACTORY_GPU:-0}"], capabilities: [gpu]}]

configs:
  settings: {file: paper.yaml}
