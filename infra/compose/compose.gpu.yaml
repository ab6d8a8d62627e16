# Gives the factory a GPU and the teacher, for the paper's profile:
#   docker compose -f compose.yaml -f compose.gpu.yaml up --build --detach
services:
  teacher:
    profiles: !reset []
  factory:
    environment:
      WILDNAV_TEACHER: http://teacher:8000/v1
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["${FACTORY_GPU:-0}"], capabilities: [gpu]}]
