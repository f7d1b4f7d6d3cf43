# docker compose -f compose.yaml -f compose.gpu.yaml up --build --detach
services:
  worker:
    # NCCL joins the GPUs of one machine through shared memory, and pins it.
    shm_size: 8gb
    ulimits: { memlock: -1 }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]
