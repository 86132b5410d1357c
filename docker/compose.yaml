# docker compose -f docker/compose.yaml run --rm cpu demo
name: gpusvm

x-common: &common
  user: ${GPUSVM_USER:-1000:1000}
  init: true
  volumes:
    - ${GPUSVM_DATA:-..}:/data
    - cache:/cache

services:
  cpu:
    <<: *common
    image: gpusvm:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile

  cuda:
    <<: *common
    image: gpusvm:cuda
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        FLAVOUR: cuda
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

volumes:
  cache:
